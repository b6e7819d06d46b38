"""Values and optimal policies of a table, by linear algebra in float64."""

from jaxmdp._src.exact.evaluate import Values, evaluate
from jaxmdp._src.exact.solve import Solution, solve

__all__ = ["Solution", "Values", "evaluate", "solve"]
