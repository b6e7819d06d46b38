"""Estimates with intervals, built on exact samples."""
