"""Opus (RFC 6716) as voice calls use it: wideband, 20 ms, with in-band error correction."""

import numpy as np

from linesim.audio.samples import Samples, silence

RATE = 16_000
DELAY_S = 0.0065
_PACKET = RATE // 50
_LONGEST_PACKET = 6 * _PACKET
BITRATE = 32_000
LOWEST_BITRATE = 6000
_EXPECTED_LOSS_PERCENT = 10  # the encoder adds redundancy only when it is told to expect loss
_COMPLEXITY = 3


class OpusEncoder:
    def __init__(self, bitrate: int = BITRATE, playback_rate: int = RATE) -> None:
        """`playback_rate` is the highest sample rate that the far end can play."""
        import opuslib_next as opus

        self._opus = opus.Encoder(RATE, 1, opus.APPLICATION_VOIP)
        self._opus.bitrate, self._opus.complexity = bitrate, _COMPLEXITY
        if playback_rate < RATE:
            medium = playback_rate >= 12_000
            self._opus.max_bandwidth = opus.BANDWIDTH_MEDIUMBAND if medium else opus.BANDWIDTH_NARROWBAND
        self._opus.inband_fec, self._opus.packet_loss_perc = 1, _EXPECTED_LOSS_PERCENT

    def encode(self, samples: Samples) -> list[bytes]:
        return [self._opus.encode_float(frame.tobytes(), _PACKET) for frame in samples.reshape(-1, _PACKET)]


class OpusDecoder:
    def __init__(self) -> None:
        import opuslib_next as opus

        self._opus, self._error = opus.Decoder(RATE, 1), opus.OpusError

    def decode(self, payload: bytes) -> Samples:
        return self._decode(payload, _LONGEST_PACKET, repair=False) if payload else silence(0)

    def recover(self, following: bytes | None) -> Samples:
        return self._decode(following or b"", _PACKET, repair=following is not None)

    def _decode(self, payload: bytes, most: int, *, repair: bool) -> Samples:
        try:
            return np.frombuffer(self._opus.decode_float(payload, most, repair), np.float32).copy()
        except self._error:
            return silence(0)
