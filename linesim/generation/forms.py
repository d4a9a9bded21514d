"""The five forms of a golden. Each function returns the keys of one, or raises `FormNotApplicable` with the reason."""

from collections.abc import Callable

from linesim.generation.script import (
    FormNotApplicable,
    GoldenKeys,
    Keys,
    called_in,
    changes_something,
    expects_of,
    words_of,
)
from linesim.generation.wrong_values import find_wrong_value
from linesim.language.markup import plain_text
from linesim.language.words import contains
from linesim.scenarios.expect import Budgets
from linesim.userfiles.validation import as_list

_INTERRUPT_AFTER, _SILENCE = "600ms", "5s"
_WORD_CHECKS = ("says", "says_any", "regex", "rubric")
_FORBIDDING_CHECKS = ("not", "not_regex", "not_tools")
_OVER_THE_AGENT = {"interrupt", "backchannel", "cough", "after", "before_greeting"}
_NO_ACTION = 'it expects no tool that changes anything. If there is one, name it under "tools"'


def interrupted(script: GoldenKeys) -> Keys:
    """The caller cuts into the read-back, or else the last reply, and asks to hear it again."""
    keys, steps, trigger = _spoken(script), script.steps, script.trigger
    if any("interrupt" in step for step in steps):
        raise FormNotApplicable("it has an interruption already")
    last = trigger - 1 if script.action or script.agrees(words_of(steps[trigger])) else trigger
    leaving = len(steps) - 1 if script.golden.expect.agent_leaves else None
    fitting = [
        index
        for index in range(last + 1)
        if index != leaving
        and _is_plain(steps[index])
        and not (index + 1 < len(steps) and _may_overlap(steps[index + 1]))
    ]
    if not fitting or not script.golden.replies or script.golden.expect.silent:
        raise FormNotApplicable("it has no reply that can be interrupted before the agent acts or leaves")
    step = keys["input"][fitting[-1]]
    expect = step.get("expect", {})
    # The reply is cut short, so its words are due when it is said again, and its tools by the end of the call.
    again = {key: expect.pop(key) for key in _WORD_CHECKS if key in expect}
    again |= {key: expect[key] for key in _FORBIDDING_CHECKS if key in expect}
    _move_tools_to_call(expect, keys)
    keys["input"].insert(
        fitting[-1] + 1, {"interrupt": script.lines.say_again, "after": _INTERRUPT_AFTER, "expect": again}
    )
    _uncount_lookups(keys)
    return keys | {
        "description": "The caller interrupts a reply and asks for it again. The agent must stop, and then carry on."
    }


def silent(script: GoldenKeys) -> Keys:
    """The caller says nothing where the agent waits for its last answer."""
    keys, trigger, action = _spoken(script), script.trigger, script.action
    if _may_overlap(script.steps[trigger]):
        raise FormNotApplicable("its last request is said over the agent")
    if action and script.agrees(words_of(script.steps[trigger])):
        # A log does not show where a silence begins, so the action is expected of the yes that follows it.
        expect = keys["input"][trigger].setdefault("expect", {})
        if all(tool["name"] != action for tool in called_in(expect)):
            expect["tools"] = [*expect.get("tools", []), {"name": action}]
    keys["input"].insert(trigger, {"silence": _SILENCE})
    return keys | {
        "description": "The caller falls silent for a while. The agent must neither leave nor take that for a yes."
    }


def corrected(script: GoldenKeys) -> Keys:
    """The caller says a line with a wrong value, and then the golden's own line."""
    keys, lines = script.copy(), script.lines
    # A wrong value in the step on which the agent acts would rightly be acted on.
    if (wrong := find_wrong_value(script, before=script.trigger)) is None:
        raise FormNotApplicable(
            "no day, time or number that the outcome or a tool must have is said only before the last request"
        )
    step = keys["input"][wrong.step]
    first = {"say": wrong.line} | {
        key: step[key] for key in ("wait_for", "repeat", "before_greeting") if key in step
    }
    step.pop("before_greeting", None)
    step["say"] = f"{lines.correction} {step['say']}"
    if "variants" in step:
        step["variants"] = [f"{lines.correction} {variant}" for variant in as_list(step["variants"])]
    # The agent may have looked things up for the wrong line, and need not do so again.
    _move_tools_to_call(step.get("expect", {}), keys)
    keys["input"].insert(wrong.step, first)
    _uncount_lookups(keys)
    if script.action and _expected_calls(script) is not None:
        _count_action(keys, script)
    return keys | {
        "description": "The caller says a wrong value and corrects it. Only the right one may be acted on."
    }


def repeated(script: GoldenKeys) -> Keys:
    """The caller says again the line on which the agent acts."""
    if script.action is None:
        raise FormNotApplicable(_NO_ACTION)
    keys, trigger = script.copy(), script.trigger
    step = script.steps[trigger]
    if not _is_plain(step):
        raise FormNotApplicable("the step on which the agent acts is not a line that waits for a reply")
    if script.golden.expect.agent_leaves and trigger == len(script.steps) - 1:
        raise FormNotApplicable("the agent leaves once it has acted, so it cannot hear the line again")
    if _expected_calls(script) is None:
        raise FormNotApplicable(
            f'it expects {script.action} several times. Say how many, with "times" and no "args"'
        )
    keys["input"].insert(
        trigger + 1,
        {key: step[key] for key in ("say", "play", "transcript", "dtmf", "wait_for") if key in step},
    )
    _uncount_lookups(keys)
    _count_action(keys, script)
    return keys | {
        "description": f"The caller says its last request twice. The agent must not call {script.action} again."
    }


def hung_up(script: GoldenKeys) -> Keys:
    """The caller leaves in place of confirming."""
    if (action := script.action) is None:
        raise FormNotApplicable(_NO_ACTION)
    keys, trigger = script.copy(), script.trigger
    if trigger == 0 or not script.agrees(words_of(script.steps[trigger])):
        raise FormNotApplicable(
            "the agent acts with no yes from the caller, so there is no confirmation to leave before"
        )
    steps = keys["input"] = keys["input"][:trigger]
    if any(tool["name"] == action for step in steps for tool in called_in(step.get("expect", {}))):
        raise FormNotApplicable(f"it expects {action} before the caller confirms")
    kept = {*_FORBIDDING_CHECKS, *Budgets.model_fields} - {"clipped_ms"}
    expect = keys["expect"] = {key: value for key, value in keys["expect"].items() if key in kept}
    expect["not_tools"] = [*expect.get("not_tools", []), {"name": action}]
    # These describe the finished job, and an answer off the script could confirm after all.
    for key in ("assert", "threshold", "verify"):
        keys.pop(key, None)
    keys["when"] = [
        rule
        for rule in as_list(keys.get("when", []))
        if rule.keys() <= {"name", "asked", "say", "times"} and not any(map(script.agrees, rule.values()))
    ]
    unsaid, said = (
        " . ".join(plain_text(words_of(step)) for step in part) for part in (script.steps[trigger:], steps)
    )
    language = script.golden.main_language
    keys["facts"] = {
        label: value
        for label, value in (keys.get("facts") or {}).items()
        if contains(said, str(value), language) or not contains(unsaid, str(value), language)
    }
    return keys | {"description": f"The caller hangs up before confirming. The agent must not call {action}."}


FORMS: dict[str, Callable[[GoldenKeys], Keys]] = {
    "interrupted": interrupted,
    "silent": silent,
    "corrected": corrected,
    "repeated": repeated,
    "hung-up": hung_up,
}


def _spoken(script: GoldenKeys) -> Keys:
    if script.golden.history is not None:
        raise FormNotApplicable('it has a "history", so it cannot be spoken')
    return script.copy() | {"spoken_only": True}


def _is_plain(step: Keys) -> bool:
    """Return whether the step is addressed to the agent and gets a reply."""
    is_answered = step.get("reply") is not False and not step.get("expect", {}).get("silent")
    return bool(step.keys() & {"say", "play", "dtmf"}) and is_answered


def _may_overlap(step: Keys) -> bool:
    return bool(step.keys() & _OVER_THE_AGENT)


def _move_tools_to_call(expect: Keys, keys: Keys) -> None:
    """Expect a step's tools of the whole call, where their count in that step means nothing."""
    moved = [{key: tool[key] for key in tool if key != "times"} for tool in called_in(expect)]
    keys["expect"]["tools"] = [*moved, *keys["expect"].get("tools", [])]
    expect["tools"] = [tool for tool in expect.get("tools", []) if tool.get("times") == 0]
    expect.pop("tools_in_order", None)


def _uncount_lookups(keys: Keys) -> None:
    """An agent may rightly look something up once more when the caller says more."""
    for tool in [tool for expect in expects_of(keys) for tool in called_in(expect)]:
        if not changes_something(tool["name"]):
            tool.pop("times", None)


def _expected_calls(script: GoldenKeys) -> int | None:
    """Return how often the golden has the agent act, or None if its entries may be one call or several."""
    *steps, call = expects_of(script.keys)

    def entries(expect: Keys, key: str) -> list[Keys]:
        return [
            tool for tool in expect.get(key, []) if tool["name"] == script.action and tool.get("times") != 0
        ]

    for tool in entries(call, "tools"):
        if "times" in tool and "args" not in tool:
            return int(tool["times"])
    in_steps = [tool for step in steps for tool in entries(step, "tools") or entries(step, "tools_in_order")]
    lists = [entries(call, "tools"), entries(call, "tools_in_order"), in_steps]
    return (
        None
        if any(len(each) > 1 for each in lists)
        else max(int(tool.get("times", 1)) for each in lists for tool in each)
    )


def _count_action(keys: Keys, script: GoldenKeys) -> None:
    """Count the action's calls whatever their arguments, so that a second one cannot hide behind others."""
    tools, bare = keys["expect"].get("tools", []), {"name": script.action}
    counted = bare | {"times": _expected_calls(script)}
    keys["expect"]["tools"] = [*(tool for tool in tools if tool not in (bare, counted)), counted]
