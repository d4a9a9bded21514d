"""Text to speech, speech to text, and numbers as people say them."""

import os

# onnxruntime reports to its makers unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
