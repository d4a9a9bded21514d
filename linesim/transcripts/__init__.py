"""Reads transcripts of real calls, in the forms in which people have them."""
