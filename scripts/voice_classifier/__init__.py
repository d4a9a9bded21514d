"""The speech and the examples from which scripts/make_voice_classifier.py trains."""
