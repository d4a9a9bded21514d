"""The names that a plugin may import. docs/plugins.md describes them. No other module is a stable interface."""

from linesim.audio.samples import Audio
from linesim.errors import LinesimError
from linesim.judges.protocol import Judge, JudgeContext
from linesim.line.codecs import OPUS, PCMA, PCMU, linear_pcm
from linesim.line.network import Packet, WireFormat
from linesim.record.call import CallRecord, Check
from linesim.record.log import AgentLog
from linesim.record.turn import Turn
from linesim.speech.engines import Effort, EngineOptions, Recogniser, RecogniserEngine, Voice, VoiceEngine
from linesim.transports.agent_log.parse import log_from_events
from linesim.transports.agent_log.sources import (
    FinishedCall,
    LogOptions,
    LogProvider,
    LogSource,
    LogUnreadable,
)
from linesim.transports.connection import CallFailed, Connection, Inbound, Target
from linesim.transports.registry import Transport
from linesim.transports.websocket.playout import PlayoutQueue
from linesim.userfiles.validation import FileModel as Settings

__all__ = [
    "OPUS",
    "PCMA",
    "PCMU",
    "AgentLog",
    "Audio",
    "CallFailed",
    "CallRecord",
    "Check",
    "Connection",
    "Effort",
    "EngineOptions",
    "FinishedCall",
    "Inbound",
    "Judge",
    "JudgeContext",
    "LinesimError",
    "LogOptions",
    "LogProvider",
    "LogSource",
    "LogUnreadable",
    "Packet",
    "PlayoutQueue",
    "Recogniser",
    "RecogniserEngine",
    "Settings",
    "Target",
    "Transport",
    "Turn",
    "Voice",
    "VoiceEngine",
    "WireFormat",
    "linear_pcm",
    "log_from_events",
]
