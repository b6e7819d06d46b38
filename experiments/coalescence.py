"""Coalescence time against size and mixing time, beside Theorems 4 to 6.

The chain stays put, or with a small probability jumps to a uniform state. It is the
one that Zahavy et al. (2020) use for their lower bound.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxmdp
from experiments import chains, common

DELTA = 0.05
COLUMNS = {
    "ST/6 (Theorem 5)": {"color": "C0", "linestyle": ":"},
    "two runs, mean": {"color": "C0", "marker": "o"},
    "2ST (Theorem 4)": {"color": "C0", "linestyle": "--"},
    "all runs, 95th percentile": {"color": "C1", "marker": "o"},
    "512ST log(1/δ) (Theorem 6)": {"color": "C1", "linestyle": "--"},
}


def step(key: jax.Array, state: jax.Array, _: jax.Array, params: Any) -> Any:
    states, jump = params
    coin, target = jax.random.uniform(key, (2,))
    return jnp.where(coin < jump, (target * states).astype(int), state), 0.0


def mixing_time(states: int, jump: float) -> int:
    """The steps until every start is within 1/8 of uniform in total variation."""
    return math.ceil(math.log(1 / 8 / (1 - 1 / states)) / math.log(1 - jump))


def meeting_time(states: int, jump: float, copies: int) -> float:
    """The mean time that two independent runs from different states take to meet."""

    def run(key: jax.Array) -> jax.Array:
        def advance(carry: Any) -> Any:
            pair, time = carry
            keys = jax.random.split(jax.random.fold_in(key, time))
            moved, _ = jax.vmap(step, (0, 0, None, None))(keys, pair, 0, (states, jump))
            return moved, time + 1

        start = jnp.arange(2), 0
        return jax.lax.while_loop(lambda c: c[0][0] != c[0][1], advance, start)[1]

    return float(jax.vmap(run)(jax.random.split(jax.random.key(1), copies)).mean())


def measure(states: int, jump: float, copies: int) -> list[float]:
    sizes = {"num_states": states, "num_actions": 1, "reward_range": (0, 0)}
    mdp = jaxmdp.MDP(step, (states, jump), **sizes)
    rows = chains.coalescence_times(jax.random.key(0), mdp, copies, growth=1.1)
    mixing = mixing_time(states, jump)
    scale = states * mixing
    return [
        states,
        mixing,
        scale / 6,
        meeting_time(states, jump, copies),
        2.0 * scale,
        np.quantile(rows, 1 - DELTA),
        512 * scale * math.log(1 / DELTA),
    ]


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    sizes, jumps, copies = (4, 16, 64, 256), (0.5, 0.1, 0.02, 0.004), 400
    if options.quick:
        sizes, jumps, copies = (16,), (0.5,), 20
    sweeps = {
        "states S": [measure(states, 0.1, copies) for states in sizes],
        "mixing time T": [measure(16, jump, copies) for jump in jumps],
    }
    rows = {tuple(row[:2]): row for sweep in sweeps.values() for row in sweep}
    common.print_table(["S", "T", *COLUMNS], rows.values())
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for x, (axes, (label, sweep)) in enumerate(
        zip(panels, sweeps.items(), strict=True)
    ):
        table = np.array(sweep)
        for values, (name, style) in zip(table.T[2:], COLUMNS.items(), strict=True):
            axes.loglog(table[:, x], values, label=name if x else None, **style)
        axes.set(xlabel=label, ylabel=None if x else "steps")
    figure.legend(loc="outside upper center", ncols=3)
    common.save_figure(figure, options.folder, "coalescence")


if __name__ == "__main__":
    main()
