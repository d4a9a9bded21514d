"""linesim.toml, and the secrets that it names."""
