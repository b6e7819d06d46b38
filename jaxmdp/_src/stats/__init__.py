"""Confidence intervals and robust means."""
