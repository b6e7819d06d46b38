"""Built-in problems: simulators, each with policies and a table to check it by."""

from jaxmdp._src.zoo.catalogue import make, names
from jaxmdp._src.zoo.problem import Problem

__all__ = ["Problem", "make", "names"]
