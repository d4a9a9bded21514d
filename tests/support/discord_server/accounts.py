"""The ids, names and tokens that the stand-in knows."""

from tests.support.stand_ins.base import KEY

GUILD, VOICE_CHANNEL, TEXT_CHANNEL = "900000000000000001", "900000000000000002", "900000000000000003"
CALLER, BYSTANDER, AGENT, STRANGER = (f"80000000000000000{number}" for number in range(1, 5))
NAMES = {CALLER: "linesim", BYSTANDER: "bystander", AGENT: "Concierge", STRANGER: "stranger"}
TOKENS = {CALLER: KEY} | {user: f"stand-in-token-{user[::-1]}" for user in (BYSTANDER, AGENT, STRANGER)}
