"""Carrying out `evaluate` and `select`."""

import dataclasses
import itertools
import warnings
from typing import Any

import jax
import numpy as np
import typer

from jaxmdp import exact, io
from jaxmdp._src.base import wording
from jaxmdp._src.base.status import Status
from jaxmdp._src.cli import sources, terminal, traits
from jaxmdp._src.cli.evaluate import display, sampled, states
from jaxmdp._src.cli.evaluate.report import FIGURES, Report, exact_columns
from jaxmdp._src.cli.evaluate.request import Request
from jaxmdp._src.cli.options import MethodName, ObjectiveName
from jaxmdp._src.cli.policy_sources import own_policies
from jaxmdp._src.cli.traits import model_of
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
        _note_disagreement(report)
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
        request.model,
        request.settings,
        restart=request.restart,
        cut=bool(request.max_episode_steps),
        tell=not request.as_json,
    )
    method = _choose_method(request, problem)
    objective = _choose_objective(request, problem)
    task = {"objective": objective, "minimize": request.minimize, **request.horizon}
    batch, names = sources.load_policies(
        problem, request.policies, seed=request.seed, **task
    )
    if request.save_policy is not None:
        best = sources.load_policies(problem, ["optimal"], **task)[0]
        io.save_policy(request.save_policy, best[0], model_of(problem))
        terminal.note(f"saved the optimal policy in {request.save_policy}")
    report = Report(
        request=request,
        method=method.value,
        objective=objective,
        continuous_time=traits.in_continuous_time(problem),
        names=names,
        columns={},
    )
    if method != MethodName.CFTP or request.states:
        report = _solve(report, problem, batch)
    if method == MethodName.EXACT:
        return _with_best(report) if request.selecting else report
    compared = FIGURES if method == MethodName.BOTH else ()
    solved = {f"exact_{k}": v for k, v in report.columns.items() if k in compared}
    report = sampled.run(report, problem, batch)
    return dataclasses.replace(report, columns=report.columns | solved)


def _choose_method(request: Request, problem: Problem) -> MethodName:
    """The method to use. Raises if a file that was named would go unused."""
    method, stored = request.method, traits.is_stored(problem)
    if method == MethodName.AUTO:
        method = MethodName.EXACT if traits.is_table(problem) else MethodName.CFTP
    if request.horizon and method != MethodName.EXACT:
        raise ValueError("--discount and --max-episode-steps need --method exact")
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


def _choose_objective(request: Request, problem: Problem) -> str:
    if not request.horizon:
        return traits.choose_objective(problem, request.objective)
    if request.objective == ObjectiveName.STEP:
        raise ValueError(
            "--discount and --max-episode-steps ask for a return, and --objective step "
            "for the reward per step; give one or the other"
        )
    if traits.in_continuous_time(problem):
        raise ValueError("a model in continuous time has no steps to discount or cut")
    return "episode"


def _solve(report: Report, problem: Problem, batch: Any) -> Report:
    """`report` with all that comes from the table."""
    request = report.request
    try:
        table = problem.table()
    except ValueError as error:
        who = "--states" if report.method == "cftp" else "the exact method"
        raise ValueError(f"{who} needs a table, but {error}") from error
    if not traits.is_listed(problem):
        actions = _own_indices(problem, batch)
        batch = np.repeat(actions[:, None], table.num_states, 1)
    if (
        report.objective == "episode"
        and not table.episodic
        and traits.has_episodes(problem)
    ):
        raise ValueError("the simulator has episodes, but its table has none")
    batches = batch if isinstance(batch, list) else [batch]
    parts = [exact.evaluate(table, part, **request.horizon) for part in batches]
    values = jax.tree.map(lambda *fields: np.concatenate(fields), *parts)
    bare = states.has_no_rewards(table) and not report.sampled
    endless = bare and values.episode_length is None
    by_state = None
    if request.states or bare:
        by_state = [
            states.describe(table, policy, shares, absorbing=endless)
            for policy, shares in zip(
                itertools.chain(*batches), values.stationary, strict=True
            )
        ]
    columns = exact_columns(values, report.objective)
    return dataclasses.replace(
        report, columns=columns, by_state=by_state, rewarded=not endless
    )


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


def _note_disagreement(report: Report) -> None:
    if report.method != "both":
        return
    verdicts = zip(report.names, report.agreement(), strict=True)
    if outside := [name for name, agrees in verdicts if agrees is False]:
        terminal.note(
            f"the exact value of {wording.listed(outside)} lies outside its interval, "
            f"which has a chance of at most {report.request.delta:g} for one model; "
            "the table and the simulator may differ"
        )


def _note_endless(report: Report) -> None:
    endless = report.columns["status"] == Status.NEVER_FINISHES
    for key in ("episode_length", "exact_episode_length"):
        if report.request.discount and report.request.discount < 1:
            break  # Every policy has a discounted return.
        if key in report.columns and (key.startswith("exact") or not report.sampled):
            endless |= np.isinf(report.columns[key])
    if endless.any():
        names = wording.listed([report.names[i] for i in np.flatnonzero(endless)])
        advice = "; --objective step ranks by reward per step"
        terminal.note(
            f"under {names}, an episode may never finish, so there is no return"
            + (advice if report.objective == "episode" else "")
        )
