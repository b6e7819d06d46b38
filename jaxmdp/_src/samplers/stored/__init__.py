"""Exact copies from a plain Python simulator, whose answers are kept."""
