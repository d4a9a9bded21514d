"""Clients for language models: Anthropic's, and any behind an OpenAI-compatible server."""
