"""Resolves `--caller-voice` and `--pace` into the voices and paces that a run's goldens are said in."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from linesim.config.callers import MAX_PACE, MIN_PACE, split_paces, split_voices
from linesim.config.project import Project
from linesim.errors import LinesimError
from linesim.formatting import pluralise
from linesim.record.call import CallSummary
from linesim.runs.agents import is_demo
from linesim.scenarios.golden import Golden
from linesim.scenarios.persona import Persona
from linesim.speech.engines import DEFAULT_TTS, DEMO_VOICE
from linesim.speech.voice_sets import LOCAL_ENGINES, SET_NAMES, describe_voice, expand_voices

_MANY_LINES = 20
_MAX_NAMED = 8


class CallerProfile(NamedTuple):
    """The voice and the pace of one call. With neither, the check before dialling may choose both."""

    voice: str | None = None
    """The voice's name, or its file. It is None unless the run names several."""
    pace: float | None = None

    @property
    def voice_label(self) -> str | None:
        return self.voice and voice_label(self.voice)


@dataclass(frozen=True)
class CallerAxes:
    """The voices and the paces that a run names. A golden is called in each voice at each pace."""

    names: Sequence[str] = ()
    """The voices and the sets, as they were asked for. A set's voices depend on the golden's language."""
    paces: Sequence[float] = ()
    tts: str = DEFAULT_TTS
    agents_voices: Sequence[str] = ()
    language: str = "en"
    """The language of a golden that names none."""

    @property
    def has_several_voices(self) -> bool:
        return len(self.names) > 1 or (self.tts in LOCAL_ENGINES and any(map(_is_set, self.names)))

    @property
    def only_voice(self) -> str | None:
        return None if self.has_several_voices else next(iter(self.names), None)

    def voices(self, golden: Golden | None = None) -> list[str]:
        return expand_voices(self.names, self._language_of(golden), self.tts, self.agents_voices)

    def profiles(self, golden: Golden | None = None, *, is_persona: bool = False) -> list[CallerProfile]:
        """Return each voice at each pace. A golden that synthesises nothing sounds the same in every voice."""
        varies = self.has_several_voices and (golden is None or is_persona or _synthesised_lines(golden))
        paces: Sequence[float | None] = self.paces or [1.0 if self.has_several_voices else None]
        return [
            CallerProfile(*each)
            for each in itertools.product(self.voices(golden) if varies else [None], paces)
        ]

    def profile_of(self, call: CallSummary) -> CallerProfile:
        """Return the profile that a stored call had. Its record has only the name of a voice's file."""
        named = (voice for voice in self.names if voice_label(voice) == call.caller_voice)
        return CallerProfile(next(named, call.caller_voice), call.pace)

    def descriptions(self, goldens: Sequence[Golden]) -> dict[str, str]:
        """Return the words for each voice. One that reads several languages has the words for each."""
        found: dict[str, dict[str, None]] = {}
        for golden in self._one_for_each_language(goldens) if self.has_several_voices else ():
            for name in map(voice_label, self.voices(golden)):
                if words := describe_voice(name, self._language_of(golden)):
                    found.setdefault(name, {})[words] = None
        return {name: "; ".join(words) for name, words in found.items()}

    def check_persona(self, persona: Persona) -> None:
        for pace in self.paces:
            if not MIN_PACE <= (combined := pace * persona.behaviour.pace) <= MAX_PACE:
                raise LinesimError(
                    f"--pace {pace:g} multiplies the persona's own pace of {persona.behaviour.pace:g}, which gives "
                    f"{combined:g}. Keep the two together between {MIN_PACE:g} and {MAX_PACE:g}."
                )

    def describe(self, goldens: Sequence[Golden]) -> str | None:
        parts = []
        if self.has_several_voices:
            voices = (
                voice for golden in self._one_for_each_language(goldens) for voice in self.voices(golden)
            )
            names = list(dict.fromkeys(map(voice_label, voices)))
            parts.append(f"{pluralise(len(names), 'voice')} ({_listed(names)})")
        if self.paces:
            parts.append(f"at {', '.join(f'{pace:g}' for pace in self.paces)} times the usual pace")
        return ", each ".join(parts) or None

    def left_out_notes(self, goldens: Sequence[Golden]) -> Iterator[str]:
        for golden in self._one_for_each_language(goldens):
            kept = self.voices(golden)
            for voice in replace(self, agents_voices=()).voices(golden):
                if voice not in kept:
                    yield f"the voice {voice} is left out of the set, since it is the agent's own"

    def synthesis_notes(self, goldens: Sequence[Golden]) -> Iterator[str]:
        recorded = [golden.name for golden in goldens if not _synthesised_lines(golden)]
        if recorded and self.has_several_voices:
            yield f"a golden with no synthesised speech is not repeated in each voice: {_listed(recorded)}"
        said = {
            (line, caller)
            for each in goldens
            for caller in self.profiles(each)
            for line in _synthesised_lines(each)
        }
        if len({caller for _, caller in said}) > 1 and len(said) >= _MANY_LINES:
            yield (
                f"before the first call, {len(said):,} lines are synthesised and checked, counting each voice and "
                "pace. Allow a second or two for each the first time; after that they are cached"
            )

    def _language_of(self, golden: Golden | None) -> str:
        return golden.main_language if golden is not None and golden.language else self.language

    def _one_for_each_language(self, goldens: Sequence[Golden]) -> list[Golden | None]:
        return [*{self._language_of(golden): golden for golden in goldens}.values()] or [None]


def resolve_callers(project: Project, agent_names: Sequence[str]) -> CallerAxes:
    """Read the voices and the paces in the project's settings. No voice is opened."""
    settings, configs = project.config.run, project.config.agents
    names = split_voices(settings.caller_voice) if settings.caller_voice else []
    for label, count in Counter(map(voice_label, names)).items():
        if count > 1:
            raise LinesimError(f'--caller-voice names two voices called "{label}". Rename the file of one.')
    agents = [configs[name] for name in agent_names if name in configs]
    taken = [agent.voice for agent in agents if agent.voice]
    taken += [DEMO_VOICE for name in agent_names if is_demo(project, name)]
    language = next((agent.language for agent in agents if agent.language), "en")
    return CallerAxes(
        names, split_paces(settings.pace) if settings.pace else [], settings.tts, taken, language
    )


def voice_label(voice: str) -> str:
    """Return the name that records and reports have for a voice, which is never a path."""
    return Path(voice).stem if voice.endswith(".onnx") else voice


def _is_set(name: str) -> bool:
    return name.casefold() in SET_NAMES


def _synthesised_lines(golden: Golden) -> list[str]:
    return [step.spoken for step in golden.as_recorded().input if step.spoken]


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + rest
