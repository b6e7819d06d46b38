"""Unbiased differences and policy gradients."""
