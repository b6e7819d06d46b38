"""Policy search under a high-confidence bound."""
