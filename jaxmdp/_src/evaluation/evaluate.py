"""Evaluating policies to a chosen precision, and picking the best."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from jax import Array

from jaxmdp._src.base import bits
from jaxmdp._src.base.files import PathLike
from jaxmdp._src.chains import checks, kinds
from jaxmdp._src.evaluation import driver
from jaxmdp._src.evaluation.checkpoint import Checkpoint
from jaxmdp._src.evaluation.devices import Pool, check_devices
from jaxmdp._src.evaluation.goals import Objective
from jaxmdp._src.evaluation.identity import behaviour
from jaxmdp._src.evaluation.results import Evaluation, Selection
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.policies import log_deterministic_policies
from jaxmdp._src.samplers.cftp.pilot import HORIZONS
from jaxmdp._src.samplers.cftp.sampler import Cftp
from jaxmdp._src.samplers.protocol import Sampler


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
    return driver.run_evaluation(*_prepare(("evaluate", all_policies), **locals()))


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
    return driver.run_selection(*_prepare(("select", minimize), **locals()), minimize)


def _prepare(
    task: tuple[Any, ...],
    key: Array,
    mdp: Any,
    policies: Any,
    devices: Any,
    laziness: float,
    horizon: int | None,
    checkpoint: PathLike | None,
    all_policies: bool = False,
    minimize: bool = False,
    **options: Any,
) -> tuple[Sampler, driver.Settings, Checkpoint | None]:
    settings = driver.Settings(**options)
    checks.check_key(key)
    if horizon is not None:
        checks.check_count("horizon", horizon, most=checks.MAX_STEPS)
    chain = kinds.chain_of(mdp, policies, eager=True)
    if all_policies:
        size = log_deterministic_policies(mdp, chain.actor.weights)
        # The pilot picks the horizon for the policies that a search puts to it.
        size += math.log(len(HORIZONS) if horizon is None else 1)
        settings = dataclasses.replace(settings, log_class_size=size)
    sampler = Cftp(
        key,
        chain,
        settings.target,
        Pool(chain, check_devices(devices)),
        table=kinds.table_of(mdp),
        laziness=checks.check_laziness(laziness),
        horizon=horizon,
    )
    if checkpoint is None:
        return sampler, settings, None
    inputs = {
        "key": bits.seed_of(key),
        "model": kinds.identity(mdp),
        "policies": chain.actor.weights,
        "epsilon": settings.epsilon,
        "delta": settings.delta,
        "max_depth": settings.max_depth,
        "options": (settings.objective, *task, laziness, horizon or 0),
    }
    return sampler, settings, Checkpoint(checkpoint, inputs, behaviour(chain))
