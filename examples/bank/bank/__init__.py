"""A bank's keypad menu, the assistant behind its PIN, and its outbound reminder."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report to its maker.
