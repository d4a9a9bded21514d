"""Keeps a golden from another tool's format from passing or failing on what linesim cannot check or set up."""

from linesim.judges.checks import not_judged
from linesim.record.call import CallRecord
from linesim.scenarios.registry import BUILTIN_JUDGES, JUDGES


def withhold_unsupported(record: CallRecord) -> None:
    """Add the unsupported checks, and withdraw each verdict that depends on an unsupported set-up.

    The judges of sound, timing and hearing keep their verdicts, which hold in any state of the agent.
    """
    golden = record.golden
    if golden.unsupported_setup:
        keys = " and ".join(f'"{key}"' for key in golden.unsupported_setup)
        independent = {name for name in BUILTIN_JUDGES if "audio" in JUDGES[name].needs} - {"language"}
        hung_up = record.stopped is not None and record.stopped.cause == "hung_up"
        for check in record.checks:
            depends = hung_up if check.judge == "completed" else check.judge not in independent
            if depends and check.verdict in ("held", "broken"):
                check.reason = (
                    f"linesim cannot apply {keys}; without that it was {check.verdict}: {check.reason}"
                )
                check.verdict = "not_judged"
        reason = (
            f"linesim cannot apply {keys}. Set the agent up that way yourself, and take that out of the file"
        )
        record.checks.append(not_judged(reason).as_check("setup"))
    record.checks.extend(
        not_judged(each.reason).as_check(each.name, each.step) for each in golden.unsupported_checks
    )
