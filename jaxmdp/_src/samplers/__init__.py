"""Ways to turn a chain into independent copies."""
