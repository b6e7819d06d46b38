"""Time for each exact sample, and time to epsilon, beside CFTP as published."""

import functools
import math
from typing import Any

import jax
import numpy as np

import jaxmdp
from experiments import common, textbook

POLICIES, ACTIONS, BRANCHES = 16, 4, 8
EPSILON, DELTA = 0.002, 0.05
KEY = jax.random.key(0)


class Garnet:
    """A random sparse table with random policies."""

    def __init__(self, states: int) -> None:
        rng = np.random.default_rng(0)
        successors = rng.integers(states, size=(states, ACTIONS, BRANCHES), dtype="i4")
        laws = rng.dirichlet(np.ones(BRANCHES), (states, ACTIONS))
        rewards = rng.random((states, ACTIONS))
        self.states = states
        self.mdp = jaxmdp.tabular(laws, rewards, successors=successors)
        self.policies = rng.integers(ACTIONS, size=(POLICIES, states), dtype="i4")
        own = np.arange(states), self.policies[0]
        self.chain = successors[own], laws[own].cumsum(1)[:, :-1].astype("f4")

    def ours(self, particles: int) -> float:
        """Seconds for each sample, in a call with about this many particles."""
        copies = max(1, particles // (POLICIES * self.states))
        mdp, policies = jax.device_put((self.mdp, self.policies))
        run = functools.partial(jaxmdp.sample, num_copies=copies, laziness=0.0)
        seconds = common.best_time(lambda: run(KEY, mdp, policies))
        return seconds / (POLICIES * copies)

    def published(
        self, kernel: Any, entries: int, mean_rows: float
    ) -> tuple[Any, bool]:
        """Seconds for each sample, and whether `entries` of D let samples finish."""
        on_device = kernel is textbook.in_jax
        chain = jax.device_put(self.chain) if on_device else self.chain
        whole = entries >= 8 * mean_rows * self.states
        max_rows = 2**30 if whole else 64
        copies = max(1, int(entries / (min(mean_rows, max_rows) * self.states)))
        seconds = common.best_time(lambda: kernel(*chain, copies, max_rows), repeats=2)
        return seconds / copies * (1 if whole else mean_rows / max_rows), whole


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    sizes, reference, epsilon = (64, 1024, 16_384, 100_000), 1024, EPSILON
    particles, entries = 2**23, {textbook.in_jax: 2**26, textbook.in_numba: 2**26}
    if jax.default_backend() != "cpu":
        particles, entries[textbook.in_jax] = 2**28, 2**33
    if options.quick:
        sizes, reference, epsilon, particles = (16,), 16, 0.1, 2**10
        entries = dict.fromkeys(entries, 2**14)
    print(common.hardware())
    model = Garnet(reference)
    rows_per_state = textbook.in_numba(*model.chain, 64, 2**30).mean() / reference
    fastest = {}

    def row(states: int) -> list[Any]:
        model, cells = Garnet(states), []
        ours = model.ours(particles)
        for kernel, budget in entries.items():
            seconds, whole = model.published(kernel, budget, rows_per_state * states)
            fastest[states] = min(fastest.get(states, math.inf), seconds)
            cells += [common.cell(seconds * 1e6) + "*" * (not whole), seconds / ours]
        return [f"{states:,}", ours * 1e6, *cells]

    header = ["States", "jaxmdp, µs", "Textbook JAX, µs", "Ratio"]
    common.print_table([*header, "Textbook numba, µs", "Ratio"], map(row, sizes))
    print("* extrapolated from the time of 64 rows")

    def evaluate() -> Any:
        return jaxmdp.evaluate(KEY, model.mdp, model.policies, epsilon=epsilon)

    ours = common.best_time(evaluate)
    copies = math.log(2 * POLICIES / DELTA) / (2 * epsilon**2)
    recipe = copies * POLICIES * fastest[reference]
    common.print_table(
        ["States", "ε", "evaluate, s", "The paper's recipe, s (extrapolated)", "Ratio"],
        [(f"{reference:,}", epsilon, ours, recipe, recipe / ours)],
    )


if __name__ == "__main__":
    main()
