"""Confidence intervals and robust means. Traceable."""

from jaxmdp._src.stats.catoni import catoni_mean
from jaxmdp._src.stats.intervals import Interval, mean_interval

__all__ = ["Interval", "catoni_mean", "mean_interval"]
