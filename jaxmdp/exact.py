"""Values and optimal policies, by linear algebra in float64."""

from jaxmdp._src.exact.evaluate import evaluate
from jaxmdp._src.exact.solve import Solution, solve
from jaxmdp._src.exact.values import Values

__all__ = ["Solution", "Values", "evaluate", "solve"]
