"""A clinic's booking agent, built on Pipecat."""
