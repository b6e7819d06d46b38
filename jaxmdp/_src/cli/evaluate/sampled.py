"""Sampling for `evaluate` and `select`: a progress bar, interrupts and the cache."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxmdp._src.base import wording
from jaxmdp._src.base.status import Status
from jaxmdp._src.cli import interrupts, terminal, traits
from jaxmdp._src.cli.evaluate.report import FIGURES, Report, sampled_columns
from jaxmdp._src.cli.evaluate.request import Request
from jaxmdp._src.cli.traits import model_of
from jaxmdp._src.cli.user_code import parse_settings
from jaxmdp._src.evaluation.evaluate import evaluate, select_best
from jaxmdp._src.evaluation.results import Evaluation, IncompleteError
from jaxmdp._src.zoo.problem import Problem

_FINE, _COARSE = 0.002, 0.02
"""The default epsilon, as a share of the scale of the figures."""

_TRIAL_COPIES, _TRIAL_HORIZON = 64, 4096


def run(report: Report, problem: Problem, batch: Any) -> Report:
    """`report` with the sampled columns, however far the sampling got."""
    request = report.request
    with (
        interrupts.watching() as check_interrupt,
        _cached(problem.mdp, request) as save_cache,
        terminal.progress("sampling") as update,
    ):
        epsilon = request.epsilon or _default_epsilon(report, problem, batch)
        report = dataclasses.replace(report, epsilon=epsilon, columns={})

        def on_progress(evaluation: Evaluation) -> None:
            nonlocal report
            report = dataclasses.replace(report, columns=sampled_columns(evaluation))
            update(*_progress(report))
            save_cache()
            check_interrupt()

        outcome: dict[str, Any] = {}
        try:
            result = _sampler(report, problem)(batch, on_progress=on_progress)
            if request.selecting:
                outcome["best"], result = result.index, result.evaluation
            outcome["columns"] = sampled_columns(result)
        except IncompleteError as error:
            outcome["columns"] = sampled_columns(error.result)
            outcome["shortfall"] = wording.with_flags(str(error))
        except KeyboardInterrupt:
            if not report.columns:
                raise
            outcome["shortfall"] = "interrupted; the intervals so far are valid"
    if traits.is_stored(problem):
        outcome["num_calls"] = problem.mdp.num_calls
    return dataclasses.replace(report, **outcome)


def _sampler(report: Report, problem: Problem) -> Callable[..., Any]:
    """The library's function, with all that the request settles."""
    request, mdp = report.request, problem.mdp
    options: dict[str, Any] = {
        "epsilon": report.epsilon,
        "delta": request.delta,
        "max_copies": request.max_copies,
        "policy_names": report.names,
        **_depth_option(report),
    }
    if request.selecting:
        options["minimize"] = request.minimize
    else:
        options["all_policies"] = request.all_policies
    if traits.is_stored(problem):
        method = mdp.select_best if request.selecting else mdp.evaluate
        return functools.partial(method, **options)
    function: Callable[..., Any] = select_best if request.selecting else evaluate
    return functools.partial(
        function,
        jax.random.key(np.uint32(request.seed)),
        mdp,
        devices=jax.devices(),
        objective=report.objective,
        checkpoint=request.checkpoint,
        sampler="cftp",
        **options,
    )


def _depth_option(report: Report) -> dict[str, Any]:
    depth = report.request.max_depth
    return {} if depth is None else {"max_depth": depth}


def _default_epsilon(report: Report, problem: Problem, batch: Any) -> float:
    """A precision that suits the scale of the figures, with one digit."""
    low, high = (np.asarray(end, float) for end in model_of(problem).reward_range)
    span = float(np.max(high - low)) or float(np.max(np.abs(high)))
    scale = span if 0 < span < math.inf else 1.0
    if report.objective == "episode":
        scale = _largest_return(report, problem, batch, scale) or scale
    coarse = report.objective == "episode" or traits.is_stored(problem)
    return float(f"{scale * (_COARSE if coarse else _FINE):.1g}")


def _largest_return(report: Report, problem: Problem, batch: Any, span: float) -> float:
    """A rough size from a short trial. No range tells it, since lengths are unknown."""
    try:
        trial = evaluate(
            jax.random.fold_in(jax.random.key(np.uint32(report.request.seed)), 1),
            problem.mdp,
            batch,
            epsilon=span,
            max_copies=_TRIAL_COPIES,
            horizon=_TRIAL_HORIZON,
            devices=jax.devices(),
            policy_names=report.names,
            **_depth_option(report),
        )
    except IncompleteError as error:
        trial = error.result
    sizes = np.abs(trial.episode_return)
    return float(sizes[np.isfinite(sizes)].max(initial=0))


def _progress(report: Report) -> tuple[float, str]:
    """The share done, from the widest interval of those still being sampled."""
    columns, epsilon = report.columns, report.epsilon or math.inf
    running = columns["status"] == Status.INTERRUPTED
    lower, upper = (columns[key][running] for key in FIGURES[report.figure])
    width, aim = float(np.max(upper - lower, initial=0)), 2 * epsilon
    left = f"{running.sum():,} of {running.size:,} left"
    return aim / max(width, aim), f"width {width:.3g}, aiming for {aim:g}; {left}"


@contextlib.contextmanager
def _cached(matrix: Any, request: Request) -> Iterator[Callable[[], None]]:
    """Takes up the cache. Gives a function that saves it, as every ending does too."""
    if (path := request.cache) is None:
        yield lambda: None
        return
    settings = sorted(parse_settings(request.settings).items())
    name = request.model.rpartition(":")[2]
    label = f"{name}({', '.join(f'{key}={value!r}' for key, value in settings)})"
    if path.exists():
        matrix.resume(path, label=label)
        terminal.note(
            f"{path} holds {wording.counted(matrix.num_calls, 'answer')} of the "
            "simulator; if its code has changed since, use a new file"
        )
    saved = matrix.num_calls if path.exists() else 0

    def save() -> None:
        nonlocal saved
        if matrix.num_calls > saved:
            matrix.save(path, label=label)
            saved = matrix.num_calls

    try:
        yield save
    finally:
        with interrupts.ignoring():
            save()
