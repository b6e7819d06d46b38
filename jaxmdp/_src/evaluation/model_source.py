"""A batch of policies on a JAX model, as the driver sees it."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.base import bits
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains import checks, moves
from jaxmdp._src.evaluation.devices import DeviceSampler, Observations, check_devices
from jaxmdp._src.evaluation.driver import Plan, Settings
from jaxmdp._src.evaluation.tally import Channels, Indices, Tally
from jaxmdp._src.models import structure
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.policies import acting_states, check_policies, uniform_policy
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.samplers.cftp import diagnosis, monotone, pilot
from jaxmdp._src.samplers.cftp.lanes import ClosedClasses
from jaxmdp._src.stats.intervals import rounding_slack

_PROBES = 64


def log_deterministic_policies(mdp: Any, batch: Any) -> float:
    """The logarithm of how many there are. Refuses a `batch` that is not among them."""
    if isinstance(mdp, MonotoneMDP) or (
        batch.ndim == 3 and not np.isin(batch, (0, 1)).all()
    ):
        raise ValueError(
            "all_policies covers only the deterministic policies of an MDP"
        )
    choices = (uniform_policy(mdp) > 0).sum(1)
    return float(np.log(choices[np.asarray(acting_states(mdp), bool)]).sum())


def check_range(mdp: MDP | MonotoneMDP) -> tuple[Array, Array]:
    """Eager `reward_bounds`, which raises if the model is invalid on its face."""
    low, high = moves.reward_bounds(mdp)
    if not (jnp.isfinite(high - low) & (low <= high)).all():
        raise ValueError(
            f"reward_range must be finite with low <= high, not ({low}, {high})"
        )
    if moves.model_status(mdp) != Status.OK:
        raise ValueError(Status.INVALID_MODEL.message)
    return low, high


class ModelSource:
    """Implements the driver's `Source`."""

    first_round = 64

    def __init__(
        self,
        key: Array,
        mdp: MDP | MonotoneMDP,
        policies: Any,
        settings: Settings,
        *,
        laziness: float,
        horizon: int | None,
        devices: Any,
    ) -> None:
        self._settings, self._given = settings, mdp
        checks.check_key(key)
        self._mdp = checks.check_model(mdp)
        self._laziness = checks.check_laziness(laziness)
        self._horizon = horizon
        self._particles = mdp.num_states if isinstance(mdp, MDP) else 2
        if horizon is not None:
            checks.check_count("horizon", horizon, most=checks.MAX_STEPS)
        low, high = check_range(self._mdp)
        self.batch, self.num_policies, self.batched = checks.check_batch(mdp, policies)
        if isinstance(mdp, MDP):
            self.batch, _ = check_policies(mdp, policies)
        self.seed = np.asarray(bits.seed_of(key))
        self._pilot_seed = np.asarray(bits.seed_of(key, pilot=True))
        step = jax.eval_shape(self._some_steps, self._mdp.params)
        slack, episodic = rounding_slack(low, high), step.ended is not None
        self.channels = Channels.of(low, high, slack, step.reward.shape[1:], episodic)
        self._structure = classes = None
        if isinstance(mdp, TabularMDP):
            self._structure = found = structure.chain_structure(mdp, self.batch)
            anchor = np.where(found.num_classes == 1, (found.labels == 0).argmax(1), -1)
            classes = ClosedClasses(
                labels=jnp.asarray(found.labels, jnp.int32),
                anchor=jnp.asarray(anchor, jnp.int32),
            )
        self._sampler = DeviceSampler(
            self._mdp, self.batch, classes, self._laziness, check_devices(devices)
        )

    def log_class_size(self) -> float:
        # The pilot picks the horizon for the policies that a search puts to it.
        horizons = len(pilot.HORIZONS) if self._horizon is None else 1
        return log_deterministic_policies(self._mdp, self.batch) + math.log(horizons)

    def behaviour(self) -> Any:
        """A few of a simulator's results, by which a checkpoint knows it again."""
        if isinstance(self._given, TabularMDP):
            return np.zeros(0)
        leaves = jax.tree.leaves(jax.jit(self._some_steps)(self._mdp.params))
        return np.concatenate([np.ravel(leaf).astype(np.float64) for leaf in leaves])

    def prepare(self, tally: Tally) -> Plan:
        if isinstance(self._given, TabularMDP) and self._structure is not None:
            tally.endless = self.channels.episodic & ~self._structure.finishes
            if not self._laziness:
                periods = structure.class_periods(self._given, self.batch)
                tally.status[[min(own) > 1 for own in periods]] = Status.DEPTH_EXCEEDED
        depths = np.zeros(self.num_policies, np.int64)
        depths[tally.running] = pilot.typical_depths(
            self._draw_pilot,
            tally.running,
            self._settings.max_depth,
            max(2**12, 4 * self._particles),
            self._is_trapped,
        )
        tally.status[depths == 0] = Status.DEPTH_EXCEEDED
        if not depths.any():
            return Plan(1, 1.0)
        typical = int(depths[depths > 0].mean())
        horizon = self._horizon or self._choose_horizon(tally, depths)
        self._sampler.start_from(typical)
        return Plan(horizon, pilot.steps_per_sample(typical, self._particles) + horizon)

    def _choose_horizon(self, tally: Tally, depths: Indices) -> int:
        settings, policies = self._settings, tally.running
        finishing = policies[~tally.endless[policies]]
        by_episode = settings.objective == "episode" and len(finishing) > 0
        policies = finishing if by_episode else policies
        multichain = np.zeros(self.num_policies, bool)
        if self._structure is not None:
            multichain = self._structure.num_classes > 1
        return pilot.choose_horizon(
            self._draw_pilot,
            policies,
            depths[policies],
            self.channels,
            multichain=multichain,
            particles=self._particles,
            max_depth=settings.max_depth,
            epsilon=settings.epsilon,
            by_episode=by_episode,
        )

    def _draw_pilot(
        self, policy: Indices, copy: Indices, horizon: int, depth: int, cap: int
    ) -> Observations:
        self._sampler.start_from(depth)
        cost = pilot.steps_per_sample(depth, self._particles) + horizon
        return self._draw(self._pilot_seed, policy, copy, horizon, cap, cost)

    def draw(self, policy: Indices, copy: Indices, plan: Plan) -> Observations:
        cap = self._settings.max_depth
        return self._draw(self.seed, policy, copy, plan.horizon, cap, plan.cost)

    def _draw(
        self,
        seed: Any,
        policy: Indices,
        copy: Indices,
        horizon: int,
        cap: int,
        cost: float,
    ) -> Observations:
        seen = self._sampler.draw(seed, policy, copy, horizon, cap, cost)
        for lane in np.flatnonzero(seen.status >= Status.INVALID_INPUT)[:1]:
            status, index = Status(seen.status[lane]), policy[lane]
            message = f"under {self._settings.name(index)}, {status.message}"
            if isinstance(self._mdp, MDP):
                message += diagnosis.example_of_fault(
                    seed, self._mdp, self.batch[index], status
                )
            raise ValueError(message)
        return seen

    def _is_trapped(self, policy: int, states: Any) -> bool:
        if self._structure is not None:
            return False  # Its runs start within one closed class.
        first, second = states
        return diagnosis.are_trapped(
            self._pilot_seed,
            self._mdp,
            self.batch[policy],
            first,
            second,
            self._settings.max_depth,
        )

    def _some_steps(self, params: Any) -> moves.Move:
        """Steps of the policies from a spread of states, on fixed keys.

        `params` is an argument so that tracing turns its NumPy arrays into JAX's.
        """
        mdp = dataclasses.replace(self._mdp, params=params)
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), _PROBES)
        index = np.arange(_PROBES) % self.num_policies
        if isinstance(mdp, MonotoneMDP):
            state = jax.tree.map(
                lambda *ends: jnp.concatenate(ends),
                *monotone.extremes(mdp, _PROBES // 2),
            )
            return moves.simulate(
                mdp, keys, state, jax.tree.map(lambda x: x[index], self.batch)
            )
        states = np.flatnonzero(acting_states(mdp))
        state = states[np.arange(_PROBES) * len(states) // _PROBES].astype(np.int32)
        choice = self.batch[index, state]
        action = choice if choice.ndim == 1 else choice.argmax(1).astype(np.int32)
        return moves.simulate(mdp, keys, state, action)
