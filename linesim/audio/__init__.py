"""Samples, levels, resampling, files and speech edges."""
