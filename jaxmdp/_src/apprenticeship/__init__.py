"""Hedge and multiplicative-weights apprenticeship learning."""
