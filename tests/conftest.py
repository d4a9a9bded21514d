import os
import re
import socket

from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


SERVICES = "anthropic|cartesia|deepgram|discord|eleven|gemini|google|livekit|openai|retell|twilio|vapi"

# No test may find a real key or endpoint of the developer's.
for name in [name for name in os.environ if re.match(SERVICES, name.lower())]:
    del os.environ[name]


def refuse_services(host, *arguments, resolve=socket.getaddrinfo, **options):
    """Fail a test that forgot to replace a service's default address, before anything is sent."""
    if re.search(SERVICES, os.fsdecode(host or "")):
        raise AssertionError(f"A test tried to reach {host!r}.")
    return resolve(host, *arguments, **options)


socket.getaddrinfo = refuse_services

pytest_plugins = ["tests.support.project"]
