"""This package holds the voices and recognisers, and compares text by how it is spoken."""
