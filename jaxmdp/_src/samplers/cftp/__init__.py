"""Exact copies, by coupling from the past."""
