"""The `cftp` sampler: every copy starts from an exact sample of its own."""

from typing import Any

import numpy as np
from jax import Array

from jaxmdp._src.base import bits
from jaxmdp._src.base.status import Status
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.models import structure
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.samplers.cftp import diagnosis, pilot
from jaxmdp._src.samplers.cftp.kernel import ClosedClasses, ExactCopies
from jaxmdp._src.samplers.protocol import Channels, Draws, Indices, Plan, Runner, Target


class Cftp:
    """A `Sampler`. With the model's `table`, it knows each policy's closed classes."""

    first_round = 64

    def __init__(
        self,
        key: Array,
        chain: Chain,
        target: Target,
        run: Runner,
        *,
        table: TabularMDP | None,
        laziness: float,
        horizon: int | None,
    ) -> None:
        self.chain, self._target, self._run = chain, target, run
        self._table, self._laziness, self._horizon = table, laziness, horizon
        self.channels = Channels.of(chain.spec, *chain.model.bounds())
        self._seed = np.asarray(bits.seed_of(key))
        self._pilot_seed = np.asarray(bits.seed_of(key, bits.Tag.PILOT))
        self._particles = chain.spec.num_states or 2
        self._hint: int | None = None
        self._structure = self._classes = None
        if table is not None:
            found = structure.chain_structure(table, chain.actor.weights)
            anchor = np.where(found.num_classes == 1, (found.labels == 0).argmax(1), -1)
            self._classes = ClosedClasses(labels=found.labels, anchor=np.int32(anchor))
            self._structure = found

    def plan(self) -> Plan:
        count, found = self.chain.num_policies, self._structure
        endless, multichain, periodic = np.zeros((3, count), bool)
        if self._table is not None and found is not None:
            endless = self.chain.spec.episodic & ~found.finishes
            multichain = found.num_classes > 1
            if not self._laziness:
                periods = structure.class_periods(self._table, self.chain.actor.weights)
                periodic = np.array([min(own) > 1 for own in periods])
        depths = np.zeros(count, np.int64)
        depths[~periodic] = pilot.typical_depths(
            self._draw_pilot,
            np.flatnonzero(~periodic),
            self._target.max_depth,
            max(2**12, 4 * self._particles),
            self._is_trapped,
        )
        if not depths.any():
            return Plan(horizon=1, cost=1.0, stuck=True, endless=endless)
        finishing = (depths > 0) & ~endless
        by_episode = self._target.by_episode and finishing.any()
        policies = np.flatnonzero(finishing if by_episode else depths)
        horizon = self._horizon or pilot.choose_horizon(
            self._draw_pilot,
            policies,
            depths[policies],
            self.channels,
            multichain=multichain,
            particles=self._particles,
            max_depth=self._target.max_depth,
            epsilon=self._target.epsilon,
            by_episode=bool(by_episode),
        )
        self._hint = typical = int(depths[depths > 0].mean())
        cost = pilot.steps_per_sample(typical, self._particles) + horizon
        return Plan(horizon=horizon, cost=cost, stuck=depths == 0, endless=endless)

    def draw(self, plan: Plan, policy: Indices, copy: Indices) -> Draws:
        hint, self._hint = self._hint, None
        kernel = self._kernel(plan.horizon, self._target.max_depth)
        return self._checked(kernel, self._seed, policy, copy, plan.cost, hint)

    def _draw_pilot(
        self, policy: Indices, copy: Indices, horizon: int, depth: int, cap: int
    ) -> Draws:
        cost = pilot.steps_per_sample(depth, self._particles) + horizon
        kernel = self._kernel(horizon, cap)
        return self._checked(kernel, self._pilot_seed, policy, copy, cost, depth)

    def _kernel(self, horizon: int, cap: int) -> ExactCopies:
        return ExactCopies(
            horizon=np.int32(horizon),
            max_depth=np.int32(cap),
            laziness=self._laziness,
            classes=self._classes,
        )

    def _checked(self, kernel: Any, seed: Any, policy: Indices, *rest: Any) -> Draws:
        seen = self._run(kernel, seed, policy, *rest)
        for lane in np.flatnonzero(seen.status >= Status.INVALID_INPUT)[:1]:
            status, index = Status(seen.status[lane]), policy[lane]
            example = diagnosis.example_of_fault(seed, self.chain, index, status)
            name = self._target.name(index)
            raise ValueError(f"under {name}, {status.message}{example}")
        return seen

    def _is_trapped(self, policy: int, lane: int, seen: Draws) -> bool:
        if self._structure is not None or self.chain.spec.ordered:
            return False  # A table's runs start within one closed class.
        states = [side[lane] for side in seen.detail]
        return diagnosis.are_trapped(
            self._pilot_seed, self.chain, policy, states, self._target.max_depth
        )
