"""Language models: Anthropic's, or any behind an OpenAI-compatible server."""
