"""What payload types stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from linesim.line.codecs import Codec
from linesim.transports.rtp.digits import DigitFormat


@dataclass(frozen=True)
class Formats:
    codecs: Mapping[int, Codec] = field(default_factory=dict)
    """In order of preference."""
    digits: Mapping[int, int] = field(default_factory=dict)
    """The clock rate of each type that carries telephone events."""

    @property
    def codec(self) -> Codec:
        return next(iter(self.codecs.values()))

    @property
    def digit_format(self) -> DigitFormat | None:
        """RFC 4733, section 2.1, wants the audio's clock, but many far ends have only 8000."""
        forms = map(DigitFormat._make, self.digits.items())
        return min(forms, key=lambda form: form.clock_rate != self.codec.clock_rate, default=None)

    def over(self, older: "Formats") -> "Formats":
        """These, and then those of `older` whose numbers are still free."""
        taken = {*self.codecs, *self.digits}
        codecs = {kind: codec for kind, codec in older.codecs.items() if kind not in taken}
        digits = {kind: rate for kind, rate in older.digits.items() if kind not in taken}
        return Formats({**self.codecs, **codecs}, {**self.digits, **digits})

    def narrowed(self, wanted: Codec | None) -> "Formats":
        """One codec, which is `wanted` if that is here, and the digits that go with it."""
        kind, codec = min(self.codecs.items(), key=lambda item: wanted is None or item[1].name != wanted.name)
        form = Formats({kind: codec}, self.digits).digit_format
        return Formats({kind: codec}, dict([form]) if form else {})
