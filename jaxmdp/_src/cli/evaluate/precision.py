"""The default epsilon."""

import math
from typing import Any

import numpy as np

from jaxmdp._src.cli import traits
from jaxmdp._src.cli.evaluate.calls import Calls
from jaxmdp._src.cli.evaluate.report import FIGURES, Report, sampled_columns
from jaxmdp._src.zoo.problem import Problem

_OF_RANGE, _OF_GAIN, _COARSE = 0.002, 0.005, 0.02
"""Shares of the reward range, of a gain, and of a return or a costly model's range."""

_OF_TRIAL_WIDTH = 1 / 64
_TRIAL_COPIES, _CFTP_TRIAL_COPIES, _CFTP_TRIAL_HORIZON = 128, 64, 4096
_ANY_WIDTH = 1e30


def default(report: Report, problem: Problem, calls: Calls) -> Any:
    """One digit that suits the scale of the figures, or one for each metric."""
    spans = _spans(report, problem)
    alone = report.request.selecting or report.request.metric is not None
    asked = [report.metric] if alone else list(range(len(spans)))
    if report.objective == "step" and np.isfinite(spans[asked]).all():
        widths = spans * (_COARSE if traits.is_stored(problem) else _OF_RANGE)
    elif calls.by_cftp and np.isfinite(spans).all():
        widths = _COARSE * _largest_returns(report, calls, spans)
    else:
        widths = _by_trial(report, calls, spans)
    rounded = [float(f"{width:.1g}") for width in widths]
    if alone or not report.metrics:
        return rounded[report.metric]
    return dict(zip(report.metrics, rounded, strict=True))


def _spans(report: Report, problem: Problem) -> Any:
    """The size of each metric's declared range. Infinite if it has none, as a ratio."""
    low, high = (np.asarray(end, float) for end in traits.reward_ranges(problem))
    declared = np.where(high > low, high - low, np.where(high == 0, 1, np.abs(high)))
    spans = np.full(len(report.metrics) or 1, np.inf)
    spans[: math.prod(traits.spec_of(problem).reward_shape)] = declared
    return spans


def _largest_returns(report: Report, calls: Calls, spans: Any) -> Any:
    """No range tells them, since the episodes' lengths are unknown."""
    trial = calls.trial(
        epsilon=float(spans.max()),
        max_copies=_CFTP_TRIAL_COPIES,
        horizon=_CFTP_TRIAL_HORIZON,
        objective="step",
        guarantee="finite-sample",
        sampler="cftp",
    )
    sizes = _largest(sampled_columns(report, trial)["episode_return"])
    return np.where(sizes > 0, sizes, spans)


def _by_trial(report: Report, calls: Calls, spans: Any) -> Any:
    """A share of the largest value, unless noise would put that out of reach."""
    by_step = report.objective == "step"
    # A pilot plans for epsilon, so it gets the ranges where there are any.
    loose = np.where(np.isfinite(spans) & by_step, _COARSE * spans, _ANY_WIDTH)
    trial = calls.trial(epsilon=loose, max_copies=_TRIAL_COPIES)
    columns = sampled_columns(report, trial)
    value, lower, upper = (columns[k] for k in (report.value, *FIGURES[report.value]))
    share = _OF_GAIN if by_step else _COARSE
    widths = np.maximum(
        share * _largest(value), _OF_TRIAL_WIDTH * _largest(upper - lower)
    )
    widths = np.where(np.isfinite(spans) & by_step, _OF_RANGE * spans, widths)
    return np.where(widths > 0, widths, share)


def _largest(values: Any) -> Any:
    """Of the finite sizes, for each metric."""
    sizes = np.abs(values).reshape(len(values), -1)
    return np.where(np.isfinite(sizes), sizes, 0).max(0)
