"""Evaluating policies to a chosen precision, and picking the best."""

from collections.abc import Callable, Sequence
from typing import Any

from jax import Array

from jaxmdp._src.base.files import PathLike
from jaxmdp._src.chains import checks
from jaxmdp._src.evaluation import driver
from jaxmdp._src.evaluation.checkpoint import Checkpoint
from jaxmdp._src.evaluation.goals import Objective
from jaxmdp._src.evaluation.model_source import ModelSource
from jaxmdp._src.evaluation.results import Evaluation, Selection
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.table import TabularMDP


def evaluate(
    key: Array,
    mdp: MDP | MonotoneMDP,
    policies: Any,
    *,
    epsilon: float,
    delta: float = 0.05,
    max_depth: int = checks.DEFAULT_MAX_DEPTH,
    max_copies: int | None = None,
    devices: Sequence[Any] | None = None,
    on_progress: Callable[[Evaluation], object] | None = None,
    objective: Objective = "step",
    laziness: float = checks.DEFAULT_LAZINESS,
    horizon: int | None = None,
    all_policies: bool = False,
    checkpoint: PathLike | None = None,
    policy_names: Sequence[str] | None = None,
) -> Evaluation:
    """Samples until each policy's gain is known to within `epsilon`. Eager.

    With probability `1 - delta` all the intervals hold at once, in the result and in
    everything passed to `on_progress`, and each is at most `2 * epsilon` wide. For a
    table the gain is that from its start, whatever the chain's structure. The point
    estimate, unlike that of `estimate`, has the slight bias of a stopping time.

    Args:
        key: Fixes the samples. The result does not depend on the devices.
        mdp: The model.
        policies: As in `sample`.
        epsilon: The absolute half-width to reach, for the `objective`.
        delta: The chance that any interval misses.
        max_depth: As in `sample`.
        max_copies: The most copies for each policy.
        devices: Those that share the copies, such as `jax.devices()`.
        on_progress: Called before sampling and after each round. Policies that are
            not yet done have the status INTERRUPTED.
        objective: "step" for the gain, or "episode" for the return. With "episode", a
            policy that may never finish gets NEVER_FINISHES and only its gain.
        laziness: As in `sample`.
        horizon: As in `sample`. By default a pilot chooses it.
        all_policies: Makes the intervals hold for every deterministic policy at once,
            over all such calls with this key, `delta`, `laziness` and `horizon`, so
            that you may search on the results. It takes more copies.
        checkpoint: A file that is written after each round, and resumed if it exists.
        policy_names: For messages.

    Raises:
        ValueError: If the input is at fault.
        IncompleteError: If the depth or the copies ran out, naming the policies.

    Example:
        >>> import jax, jaxmdp
        >>> mdp = jaxmdp.tabular([[[0.5, 0.5]], [[1.0, 0.0]]], [1.0, 0.0])
        >>> result = jaxmdp.evaluate(jax.random.key(0), mdp, [0, 0], epsilon=0.01)
        >>> bool(result.lower < 2 / 3 < result.upper <= result.lower + 0.02)
        True
    """
    settings = driver.Settings(
        epsilon=epsilon,
        delta=delta,
        max_depth=max_depth,
        max_copies=max_copies,
        on_progress=on_progress,
        policy_names=policy_names,
        objective=objective,
        all_policies=all_policies,
    )
    source = ModelSource(
        key,
        mdp,
        policies,
        settings,
        laziness=laziness,
        horizon=horizon,
        devices=devices,
    )
    task = ("evaluate", all_policies, laziness, horizon or 0)
    return driver.run_evaluation(
        source, settings, _checkpoint(checkpoint, mdp, source, settings, task)
    )


def select_best(
    key: Array,
    mdp: MDP | MonotoneMDP,
    policies: Any,
    *,
    epsilon: float,
    delta: float = 0.05,
    max_depth: int = checks.DEFAULT_MAX_DEPTH,
    max_copies: int | None = None,
    devices: Sequence[Any] | None = None,
    on_progress: Callable[[Evaluation], object] | None = None,
    objective: Objective = "step",
    minimize: bool = False,
    laziness: float = checks.DEFAULT_LAZINESS,
    horizon: int | None = None,
    checkpoint: PathLike | None = None,
    policy_names: Sequence[str] | None = None,
) -> Selection:
    """Races the policies on shared samples, dropping each once it is beaten. Eager.

    With probability `1 - delta` the winner is within `epsilon` of the best of them,
    and all the intervals hold, although the same samples chose it. The winner's is at
    most `2 * epsilon` wide; the others' are as they stood when they dropped out.

    The arguments and errors are those of `evaluate`. With `minimize`, rewards are
    costs. With the objective "episode", a policy that may never finish cannot win.

    Example:
        >>> import jax, jaxmdp
        >>> mdp = jaxmdp.tabular([[[1.0], [1.0]]], [[5.0, 2.0]])
        >>> jaxmdp.select_best(jax.random.key(0), mdp, [[1], [0]], epsilon=0.1).index
        1
    """
    settings = driver.Settings(
        epsilon=epsilon,
        delta=delta,
        max_depth=max_depth,
        max_copies=max_copies,
        on_progress=on_progress,
        policy_names=policy_names,
        objective=objective,
    )
    source = ModelSource(
        key,
        mdp,
        policies,
        settings,
        laziness=laziness,
        horizon=horizon,
        devices=devices,
    )
    task = ("select", minimize, laziness, horizon or 0)
    saved = _checkpoint(checkpoint, mdp, source, settings, task)
    return driver.run_selection(source, settings, minimize, saved)


def _checkpoint(
    path: PathLike | None,
    mdp: MDP | MonotoneMDP,
    source: ModelSource,
    settings: driver.Settings,
    task: tuple[Any, ...],
) -> Checkpoint | None:
    if path is None:
        return None
    inputs = {
        "key": source.seed,
        "model": (mdp.transitions, mdp.start) if isinstance(mdp, TabularMDP) else mdp,
        "policies": source.batch,
        "epsilon": settings.epsilon,
        "delta": settings.delta,
        "max_depth": settings.max_depth,
        "options": (settings.objective, *task),
    }
    return Checkpoint(path, inputs, source.behaviour())
