"""Transitions as a text file lists them, and how they become `tabular`'s arguments."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxmdp._src.io import limits
from jaxmdp._src.io.labels import Labels
from jaxmdp._src.io.reading import note
from jaxmdp._src.models.table_inputs import ROUNDING_TOLERANCE

Arguments = dict[str, Any]
"""Keyword arguments of `tabular`."""


@dataclasses.dataclass(kw_only=True)
class Listing:
    """T transitions in any order. A reader fills in the rest as it learns it.

    Attributes:
        weights: `[T]` probabilities, or rates if the model is `continuous`.
        lines: `[T]`, where the file has each transition.
        rewards: `[T]`, paid for each jump.
        pair_rewards: `[S, A]` or `[S, 1]`, paid for each step, or for each unit of
            time if the model is `continuous`.
        rate: Of a model that was already uniformised.
        choice_order: The pairs, in the order in which the file numbers its choices.
        named: `[S]`, the states that a heading or the rewards name as well.
    """

    states: Labels
    actions: Labels
    sources: NDArray[Any]
    choices: NDArray[Any]
    successors: NDArray[Any]
    weights: NDArray[np.float64]
    lines: NDArray[Any]
    continuous: bool = False
    rewards: NDArray[np.float64] | None = None
    pair_rewards: NDArray[np.float64] | None = None
    episode_ends: NDArray[np.bool_] | None = None
    start: Any = 0
    terminal: NDArray[np.bool_] | None = None
    rate: float | None = None
    choice_order: NDArray[np.int64] | None = None
    named: NDArray[np.bool_] = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        limits.check_model(*self.shape, len(self.weights))
        if not len(self.weights):
            raise ValueError("it has no transitions")
        self.named = np.zeros(self.states.count, bool)

    @property
    def shape(self) -> tuple[int, int]:
        return self.states.count, self.actions.count

    def pairs(self) -> NDArray[np.int64]:
        """`[T]`, the row `s * A + a` of each transition."""
        return np.asarray(self.sources * np.int64(self.actions.count) + self.choices)

    def total(self, values: Any) -> NDArray[Any]:
        """`[S, A]`, the sums of `[T]` values."""
        size = self.states.count * self.actions.count
        return np.bincount(self.pairs(), values, size).reshape(self.shape)

    def dead_ends(self) -> NDArray[np.bool_]:
        """`[S]`, the states that nothing leaves."""
        return np.asarray(self.total(self.weights != 0).sum(1) == 0)

    def arguments(self) -> Arguments:
        """The checked table, uniformised if it is in continuous time."""
        self._check_signs()
        sums = self.total(self.weights)
        terminal = self.terminal
        terminal = np.zeros(len(sums), bool) if terminal is None else terminal
        mask = sums > 0
        stuck = ~mask.any(1) & ~terminal
        mask[stuck, 0] = True
        rewards = np.zeros(len(self.weights)) if self.rewards is None else self.rewards
        paid = np.zeros(self.shape)
        if self.pair_rewards is not None:
            paid += self.pair_rewards
        if self.rewards is None and self.pair_rewards is None:
            note("the model has no rewards, so every reward is 0")
        if self.continuous:
            rate: Any = float(sums.max()) or 1.0
            weights, stay = self.weights / rate, np.where(mask, 1 - sums / rate, 0)
            paid += self.total(self.weights * rewards)
            rewards = np.zeros_like(rewards)
        else:
            self._check_sums(sums)
            rate, weights, stay = self.rate, self.weights, mask & stuck[:, None]
            if stuck.any():
                first = self.states.describe(stuck.argmax())
                note(f"{stuck.sum():,} state(s) with no transitions absorb: {first}")
        return self._table(weights, rewards, stay, paid) | {
            "action_mask": mask,
            "terminal": terminal,
            "rate": rate,
            "choice_order": self.choice_order,
        }

    def _table(self, weights: Any, rewards: Any, stay: Any, paid: Any) -> Arguments:
        """The entries in order, with a loop for each pair whose `stay` is not 0."""
        loops = np.flatnonzero(stay)
        pairs = np.concatenate([self.pairs(), loops])
        order = np.argsort(pairs, kind="stable")

        def joined(listed: Any, added: Any) -> Any:
            return np.concatenate([listed, np.broadcast_to(added, loops.shape)])[order]

        ends = self.episode_ends
        return {
            "probabilities": joined(weights, stay.ravel()[loops]),
            "rewards": joined(rewards, 0.0) + paid.ravel()[pairs[order]],
            "successors": joined(self.successors, loops // self.actions.count),
            "counts": np.bincount(pairs, minlength=paid.size).reshape(self.shape),
            "episode_ends": None if ends is None else joined(ends, False),
            "start": self.start,
            "state_names": self.states.names,
            "action_names": self.actions.names,
        }

    def _check_signs(self) -> None:
        for entry in np.flatnonzero(self.weights < 0)[:1]:
            kind = "rate" if self.continuous else "probability"
            message = f"the {kind} {self.weights[entry]:g} is negative"
            if self.sources[entry] == self.successors[entry] and not self.continuous:
                message += "; if these are rates in continuous time, set rates=True"
            raise ValueError(f"line {self.lines[entry]}: {message}")

    def _check_sums(self, sums: NDArray[np.float64]) -> None:
        wrong = (sums > 0) & (np.abs(sums - 1) > ROUNDING_TOLERANCE)
        for entry in np.flatnonzero(wrong[self.sources, self.choices])[:1]:
            state, action = self.sources[entry], self.choices[entry]
            row = f"row {state} ({self.states.describe(state)})"
            if self.actions.count > 1:
                pair = f"{self.states.describe(state)}, {self.actions.describe(action)}"
                row = f"the row of {pair}"
            raise ValueError(
                f"line {self.lines[entry]}: {row} sums to {sums[state, action]:.6g}, "
                f"not 1{self._likely_cause(sums, wrong)}"
            )

    def _likely_cause(self, sums: NDArray[np.float64], wrong: NDArray[Any]) -> str:
        swapped = dataclasses.replace(self, sources=self.successors)
        columns = swapped.total(self.weights)
        whole = (self.weights == self.weights.round()).all()
        if np.allclose(columns[columns > 0], 1, rtol=0, atol=ROUNDING_TOLERANCE):
            return "; the columns sum to 1, so the matrix looks transposed"
        if np.allclose(sums[sums > 0], 100, rtol=ROUNDING_TOLERANCE):
            return "; if these are percentages, divide them by 100 or set counts=True"
        if whole:
            return (
                "; if these are observed counts, set counts=True, and if they are "
                "rates in continuous time, set rates=True"
            )
        if self.weights.max() > 1 or 2 * wrong.sum() > np.count_nonzero(sums):
            return "; if these are rates in continuous time, set rates=True"
        return ""
