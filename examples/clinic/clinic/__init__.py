"""A clinic's booking agent, built on Pipecat."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime would otherwise report to its maker.
