"""Simulator calls against the number of policies, shared and not (Theorem 10)."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxmdp
from experiments import chains, common

ACTIONS, BRANCHES = 2, 8
SEPARATE_RUNS = 10


class Garnet:
    """A random model, as a plain Python simulator and as a table."""

    def __init__(self, states: int) -> None:
        rng = np.random.default_rng(0)
        self.successors = rng.integers(states, size=(states, ACTIONS, BRANCHES))
        self.rewards = rng.random((states, ACTIONS))
        laws = np.full(self.successors.shape, 1 / BRANCHES)
        self.table = jaxmdp.tabular(laws, self.rewards, successors=self.successors)

    def simulate(self, rng: np.random.Generator, state: int, action: int) -> Any:
        successor = self.successors[state, action, rng.integers(BRANCHES)]
        return successor, self.rewards[state, action]

    def cost(self, policies: Any, epsilon: float, seed: int = 0) -> tuple[int, int]:
        """The calls and the copies of one evaluation on a new matrix."""
        matrix = jaxmdp.SampleMatrix(
            self.simulate,
            num_states=len(self.rewards),
            num_actions=ACTIONS,
            reward_range=(0, 1),
            seed=seed,
        )
        result = matrix.evaluate(policies, epsilon=epsilon)
        return matrix.num_calls, int(np.max(result.num_copies))


def beside_whole_rows(states: int, epsilon: float) -> list[Any]:
    model = Garnet(states)
    calls, copies = model.cost(np.zeros(states, int), epsilon)
    rows = chains.coalescence_times(jax.random.key(0), model.table, 200, growth=1.05)
    whole = int(copies * rows.mean() * states * ACTIONS)
    return [states, f"{calls:,}", f"{whole:,}", whole / calls]


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    counts, epsilon = ((1, 24), 0.4) if options.quick else ((1, 10, 100, 1000), 0.05)
    model = Garnet(12)
    policies = np.random.default_rng(1).integers(ACTIONS, size=(counts[-1], 12))
    alone = [
        model.cost(p, epsilon, i)[0] for i, p in enumerate(policies[:SEPARATE_RUNS])
    ]
    shared = np.array([model.cost(policies[:count], epsilon)[0] for count in counts])
    separate = np.mean(alone) * np.array(counts)
    common.print_table(
        ["Policies", "Shared", f"Separate (from {len(alone)} runs)", "Ratio"],
        zip(counts, shared.astype(float), separate, separate / shared, strict=True),
    )
    if not options.quick:
        header = ["States", "Calls for one policy", "Filling whole rows", "Ratio"]
        common.print_table(header, [beside_whole_rows(200, epsilon)])
    figure = Figure(figsize=(5.5, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.loglog(counts, separate, "o--", label="a D for each policy")
    axes.loglog(counts, shared, "o-", label="one shared D")
    axes.set(xlabel="policies", ylabel="simulator calls")
    axes.legend(title=f"12 states, 2 actions, ε = {epsilon}")
    common.save_figure(figure, options.folder, "shared_calls")


if __name__ == "__main__":
    main()
