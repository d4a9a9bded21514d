"""Calls over a WebSocket: the media streams of Twilio, Telnyx and Plivo, and raw PCM."""
