"""Writes drafts of goldens and personas: with a model from an agent's prompt, or by rule from a golden."""
