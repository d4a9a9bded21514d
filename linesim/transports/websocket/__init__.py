"""Calls over a WebSocket, as the media streams of Twilio, Telnyx and Plivo or as raw PCM."""
