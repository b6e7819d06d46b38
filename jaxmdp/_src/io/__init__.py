"""File formats and adapters."""
