"""Models and policies in files, and models from other libraries."""

from jaxmdp._src.io.gymnasium import from_gymnasium

__all__ = ["from_gymnasium"]
