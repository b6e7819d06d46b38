"""Carrying out `evaluate` and `select`."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np
import typer

from jaxmdp import exact
from jaxmdp._src.base import wording
from jaxmdp._src.base.status import Status
from jaxmdp._src.cli import sources, terminal, traits
from jaxmdp._src.cli.evaluate import display, sampled
from jaxmdp._src.cli.evaluate.report import FIGURES, Columns, Report, exact_columns
from jaxmdp._src.cli.evaluate.request import Request
from jaxmdp._src.cli.options import MethodName
from jaxmdp._src.cli.policy_sources import own_policies
from jaxmdp._src.io.reading import CostWarning
from jaxmdp._src.zoo.problem import Problem


def rank(request: Request) -> None:
    """Prints and saves the results, also those of a run that was cut short."""
    with terminal.results_only():
        report = _compute(request)
    try:
        if request.as_json:
            print(report.as_json())
        else:
            display.show(report)
        _note_endless(report)
    finally:  # A pipe into `head` may close early.
        if request.output is not None:
            report.save(request.output)
        if request.plot is not None:
            display.plot(report, request.plot)
    if report.shortfall is not None:
        terminal.incomplete(report.shortfall)
        raise typer.Exit(terminal.INCOMPLETE)


def _compute(request: Request) -> Report:
    if request.minimize:
        warnings.simplefilter("ignore", CostWarning)  # `main` restores the filters.
    problem = sources.load_model(
        request.model, request.settings, restart=request.restart
    )
    method = _choose_method(request, problem)
    objective = traits.choose_objective(problem, request.objective)
    batch, names = sources.load_policies(
        problem,
        request.policies,
        seed=request.seed,
        objective=objective,
        minimize=request.minimize,
    )
    report = Report(
        request=request,
        method=method.value,
        objective=objective,
        continuous_time=traits.in_continuous_time(problem),
        names=names,
        columns={} if method == MethodName.CFTP else _solve(problem, batch, objective),
    )
    if method == MethodName.EXACT:
        return _with_best(report) if request.selecting else report
    solved = {f"exact_{k}": v for k, v in report.columns.items() if k in FIGURES}
    report = sampled.run(report, problem, batch)
    return dataclasses.replace(report, columns=report.columns | solved)


def _choose_method(request: Request, problem: Problem) -> MethodName:
    """The method to use. Raises if a file that was named would go unused."""
    method, stored = request.method, traits.is_stored(problem)
    if method == MethodName.AUTO:
        method = MethodName.EXACT if traits.is_table(problem) else MethodName.CFTP
    if request.cache is not None and not stored:
        raise ValueError(
            "--cache is for a SampleMatrix; this model resumes with --checkpoint"
        )
    if request.checkpoint is not None and stored:
        raise ValueError("a SampleMatrix resumes with --cache, not --checkpoint")
    if method == MethodName.EXACT and (request.cache or request.checkpoint):
        raise ValueError(
            "the exact method has no progress to save; add --method cftp to sample"
        )
    return method


def _solve(problem: Problem, batch: Any, objective: str) -> Columns:
    try:
        table = problem.table()
    except ValueError as error:
        raise ValueError(f"the exact method needs a table, but {error}") from error
    if not traits.is_listed(problem):
        actions = _own_indices(problem, batch)
        batch = np.repeat(actions[:, None], table.num_states, 1)
    if objective == "episode" and not table.episodic:
        raise ValueError("the simulator has episodes, but its table has none")
    return exact_columns(exact.evaluate(table, batch), objective)


def _own_indices(problem: Problem, batch: Any) -> Any:
    """Where each policy of `batch` stands among the problem's own."""
    own = own_policies(problem)
    chosen, every = (
        np.hstack([np.reshape(leaf, (len(leaf), -1)) for leaf in jax.tree.leaves(tree)])
        for tree in (batch, own)
    )
    return np.array([(every == row).all(1).argmax() for row in chosen])


def _with_best(report: Report) -> Report:
    best = report.ranked()[0]
    if report.columns["status"][best] == Status.NEVER_FINISHES:
        raise ValueError(
            "no policy is sure to finish its episodes; use --objective step"
        )
    return dataclasses.replace(report, best=best)


def _note_endless(report: Report) -> None:
    endless = report.columns["status"] == Status.NEVER_FINISHES
    for key in ("episode_length", "exact_episode_length"):
        if key in report.columns and (key.startswith("exact") or not report.sampled):
            endless |= np.isinf(report.columns[key])
    if endless.any():
        names = wording.listed([report.names[i] for i in np.flatnonzero(endless)])
        advice = "; --objective step ranks by reward per step"
        terminal.note(
            f"under {names}, an episode may never finish, so there is no return"
            + (advice if report.objective == "episode" else "")
        )
