"""Finds what a transcript has among a speaker's words that the speaker did not say: notes, and masked values."""

import re

from linesim.transcripts.timestamps import BRACKETED

_NOTE_WORD = (
    r"inaudible|unintelligible|indistinct|indiscernible|unclear|uncertain|garbled|muffled|cross-? ?talk|overlap\w*"
    r"|interrupt\w*|cuts? (?:off|in|out)|pause\w*|silen(?:ce|t)|laugh\w*|chuckl\w+|sigh\w*|cough\w*|sneez\w+|sniff\w*"
    r"|clears? throat|throat|breath\w*|gasp\w*|groan\w*|cr(?:ies|ying)|whisper\w*|mumbl\w+|shout\w*|yell\w*|hesitat\w+"
    r"|noises?|static|music|beep\w*|ring(?:s|ing)|typing|barking|barks|hangs? up|hung up|on hold|break(?:s|ing) up"
    r"|background|blank_audio|no (?:response|answer|speech|audio)|phonetic|sic|unk|trails off|angr(?:y|ily)"
    r"|frustrated|annoyed|call (?:end|disconnect|drop)\w*|ininteligible|risas?|r[ií]e|pausa|silencio|ruidos?"
    r"|suspir[oa]|tos|m[uú]sica|interrump\w+|cuelga"
    r"|confidence|unavailable"
)
_QUALIFIER = (
    r"long|short|brief|loud|soft|nervous|deep|dog|phone|line|hold|the|in|of|for|a|\w+ly|[\d:.]+s?|seconds?"
)
_ANY_NOTE_WORD = re.compile(rf"(?i)\b(?:{_NOTE_WORD})\b|^\s*pause")
_ONLY_NOTE_WORDS = re.compile(rf"(?i)(?:(?:{_NOTE_WORD}|{_QUALIFIER})\b[ ,.]*)++")
_ENCLOSED = re.compile(
    r"\[[^\[\]]{1,120}\]|\([^()]{1,60}\)|<[^<>]{1,40}>|(?<![\w*])\*{1,2}[^*]{1,40}\*{1,2}(?![\w*])"
)
_MARK = re.compile(r"(?i)\[\s*(spell|digits)\b")
_MASK = re.compile(
    r"(?:\b\d{4}[ -]?){0,2}(?:[*•●]{3,}|#{4,}|\b[xX]{4,}(?![a-zA-Z]))(?:[ /-]?(?:[*•●#xX]{2,}(?![a-zA-Z])|\d{2,4}\b))*+"
    r"|(?i:[\[<{(][^\[\]<>{}()]{0,30}(?:redacted|masked|removed|\bpii\b|\bpci\b)[^\[\]<>{}()]{0,30}[\]>})])"
    r"|(?i:[\[<][\w ]{0,20}(?:name|number|card|address|phone|email|ssn|date|dob)[\w ]{0,12}[\]>])"
)
_BREAKS_OFF = re.compile(
    r"(?i)(?:--|[—–]|\w-)[\"”]?$|[\[(](?:interrupted|cut off|interrumpid[oa])[^\[\]()]{0,30}[\])]\W*$"
)
_CUTS_IN = re.compile(r"(?i)\W{0,3}[\[(*](?:interrupt(?:s|ing)|cuts in|cutting in|interrump(?:e|iendo))")
_KEYS = re.compile(
    r"(?i)[\[(<]?(?:dtmf|(?:user's )?keypad entry):? ?([\d*#][\d*# ]{0,63})[\])>]?"
    r"|[\[(<*]press(?:es|ed):? ([\d*#][\d*# ]{0,63}?)[\])>*]"
)


def split_notes(text: str, *, keep_pauses: bool = False) -> tuple[str, list[str]]:
    """Return the words without notes such as "[inaudible]" and "(laughs)", and those notes."""
    notes = [found for found in _ENCLOSED.finditer(text) if _is_note(found)]
    notes = [note for note in notes if not (keep_pauses and note[0].lower().startswith("[pause"))]
    for note in reversed(notes):
        before, after = text[: note.start()].rstrip(), text[note.end() :].lstrip()
        if re.match(r"[,.?!](?![.\w])", after):
            text = before + after if before[-1:].isalnum() else before + after[1:]
        else:
            text = f"{before} {after}"
    return " ".join(text.split()), [note[0] for note in notes]


def is_note_word(text: str) -> bool:
    return _ANY_NOTE_WORD.search(text) is not None


def masked_values(text: str) -> list[re.Match[str]]:
    """Find what stands in the place of a value that was taken out, such as "**** 1111" or "[REDACTED]"."""
    return [found for found in _MASK.finditer(text) if not _MARK.match(found[0])]


def breaks_off(text: str) -> bool:
    """Return whether the text ends in a dash or a note which shows that the speaker was cut off."""
    return _BREAKS_OFF.search(text[-80:]) is not None


def cuts_in(text: str) -> bool:
    return _CUTS_IN.match(text) is not None


def pressed_keys(text: str) -> str | None:
    """Return the keys if the text is only a note that they were pressed, such as "[DTMF 1]"."""
    found = _KEYS.fullmatch(text)
    return (found[1] or found[2]).replace(" ", "") if found else None


def _is_note(found: re.Match[str]) -> bool:
    """Round brackets and stars may hold speech, so all their words must be those of a note."""
    enclosed, content = found[0], found[0].strip("[]()<>*")
    if _MARK.match(enclosed):
        return False
    if enclosed[0] != "[":
        return bool(_ANY_NOTE_WORD.search(content) and _ONLY_NOTE_WORDS.fullmatch(content))
    if _ANY_NOTE_WORD.search(content) or (":" in content and re.fullmatch(BRACKETED, enclosed)):
        return True
    is_direction = found.start() == 0 and re.fullmatch(r"[^\W\d]{3,}(?:,? [^\W\d]+)*", content) is not None
    return is_direction and not masked_values(enclosed)
