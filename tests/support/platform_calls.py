"""Places one call to a platform's stand-in on injected time, with the log that a user gets by default."""

from linesim.transports.registry import transport_for
from tests.support import virtual
from tests.support.far_end import answering, case_of, place, runner_of


def call_platform(folder, platform, behave, golden, line=None):
    async def scenario():
        async with answering(behave, transport=platform) as target:
            log = transport_for(target).log_source(target)
            return await place(case_of(target, golden, line, log), runner_of(folder))

    return virtual.run(scenario())
