"""Reads the headers of the RTP packets in a pcap or pcapng file. No audio is kept, so SRTP is read alike."""

import ipaddress
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import dpkt

from linesim.userfiles.text import FileError

_MAX_BYTES = 200 << 20
_MAX_FLOWS = 20_000
_HEADER = struct.Struct("!BBHII")
_RTP_VERSION = 2
_RTCP_TYPES = range(64, 96)  # RFC 5761, section 4.
_TURN_CHANNEL_VERSION, _TURN_CHANNEL_BYTES = 1, 4  # RFC 8656, section 12.4: a channel number begins with 01.
_DAMAGE = (dpkt.UnpackError, struct.error, ValueError, IndexError, AttributeError, OverflowError)


class Flow(NamedTuple):
    """What tells one RTP stream from another."""

    source: str
    destination: str
    ssrc: int


class Arrival(NamedTuple):
    """One RTP packet, as it was captured."""

    at_s: float
    sequence: int
    timestamp: int
    payload_type: int


def _raw_ip(frame: bytes) -> Any:
    return dpkt.ip6.IP6(frame) if frame[0] >> 4 == 6 else dpkt.ip.IP(frame)


_IP_PACKET_BY_LINK_TYPE: dict[int, Callable[[bytes], Any]] = {
    1: lambda frame: dpkt.ethernet.Ethernet(frame).data,
    113: lambda frame: dpkt.sll.SLL(frame).data,
    276: lambda frame: dpkt.sll2.SLL2(frame).data,
    **dict.fromkeys([0, 108], lambda frame: _raw_ip(frame[4:])),
    **dict.fromkeys([12, 14, 101, 228, 229], _raw_ip),
}


def read_flows(path: Path) -> dict[Flow, list[Arrival]]:
    """Return the UDP packets that look like RTP, in the file's order."""
    flows = defaultdict(list)
    for at_s, packet in _udp_packets(path):
        data = packet.data.data
        if data and data[0] >> 6 == _TURN_CHANNEL_VERSION:
            data = data[_TURN_CHANNEL_BYTES:]
        if len(data) < _HEADER.size:
            continue
        first, second, sequence, timestamp, ssrc = _HEADER.unpack_from(data)
        if first >> 6 == _RTP_VERSION and second & 0x7F not in _RTCP_TYPES:
            key = (packet.src, packet.data.sport, packet.dst, packet.data.dport, ssrc)
            flows[key].append(Arrival(at_s, sequence, timestamp, second & 0x7F))
            if len(flows) > _MAX_FLOWS:
                raise FileError(path, None, f"has over {_MAX_FLOWS:,} flows. Export only the call's packets.")
    return {
        Flow(_address(source, source_port), _address(destination, port), ssrc): arrivals
        for (source, source_port, destination, port, ssrc), arrivals in flows.items()
    }


def _udp_packets(path: Path) -> Iterator[tuple[float, Any]]:
    """Yield each IP packet that holds UDP, with its time. A capture that was cut off ends at its last whole packet."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise FileError(path, None, f"is over {_MAX_BYTES >> 20} MB. Export only the call's packets.")
        with path.open("rb") as file:
            try:
                reader = dpkt.pcap.UniversalReader(file)
            except _DAMAGE:
                raise FileError(
                    path, None, "is not a pcap or pcapng file. Unpack it if it is compressed."
                ) from None
            if (ip_packet := _IP_PACKET_BY_LINK_TYPE.get(reader.datalink())) is None:
                cause = f"has the link type {reader.datalink()}. Capture on Ethernet, loopback or `any`."
                raise FileError(path, None, cause)
            try:
                for at_s, frame in reader:
                    if (packet := _with_udp(ip_packet, frame)) is not None:
                        yield float(at_s), packet
            except _DAMAGE:
                if file.read(1):
                    raise FileError(
                        path, None, f"is damaged near byte {file.tell():,}. Save it again."
                    ) from None
    except OSError as error:
        raise FileError(path, None, f"cannot be read ({error.strerror}).") from None


def _with_udp(ip_packet: Callable[[bytes], Any], frame: bytes) -> Any:
    try:
        packet = ip_packet(frame)
    except _DAMAGE:
        return None
    is_udp = isinstance(packet, dpkt.ip.IP | dpkt.ip6.IP6) and isinstance(packet.data, dpkt.udp.UDP)
    return packet if is_udp else None


def _address(packed: bytes, port: int) -> str:
    host = ipaddress.ip_address(packed)
    return f"[{host}]:{port}" if host.version == 6 else f"{host}:{port}"
