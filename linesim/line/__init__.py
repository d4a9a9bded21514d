"""This package simulates the line, which degrades the caller's voice on its way to the agent."""
