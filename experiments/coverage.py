"""How often 95% intervals cover the gain on a slow queue: rollouts beside CFTP."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import jaxmdp
from experiments import chains, common

RUNS = 100
SHOWN = 40


def choose_at_random(step: Any, key: jax.Array, state: Any, _: Any, params: Any) -> Any:
    """The simulator under the uniform policy."""
    choice, move = jax.random.split(key)
    return step(move, state, jax.random.randint(choice, (), 0, 3), params)


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    trials, horizons = (2, (200,)) if options.quick else (200, (200, 1000, 5000))
    problem = jaxmdp.zoo.make("queue")
    mdp, uniform = problem.mdp, np.full((50, 3), 1 / 3)
    truth = float(jaxmdp.exact.evaluate(problem.table(), uniform).gain)
    chain = jaxmdp.MDP(
        functools.partial(choose_at_random, mdp.step),
        mdp.params,
        num_states=50,
        num_actions=1,
        reward_range=mdp.reward_range,
    )
    intervals = {}
    for horizon in horizons:
        key, same = jax.random.key(horizon), jnp.zeros((trials, 50), int)
        means = chains.rollouts(key, chain, same, horizon, num_runs=RUNS)
        intervals[f"rollouts of {horizon:,} steps"] = chains.normal_interval(means)
    exact = jax.vmap(
        lambda key: jaxmdp.estimate(key, mdp, uniform, num_copies=RUNS, horizon=5000)
    )(jax.random.split(jax.random.key(0), trials))
    intervals["jaxmdp"] = np.asarray(exact.lower), np.asarray(exact.upper)

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels, rows = figure.subplots(1, len(intervals), sharey=True), []
    for axes, (name, (lower, upper)) in zip(panels, intervals.items(), strict=True):
        covered = (lower <= truth) & (truth <= upper)
        rows.append((name, f"{covered.mean():.1%}", float(np.mean(upper - lower))))
        colours = np.where(covered, "C0", "C3")[:SHOWN]
        axes.vlines(range(len(colours)), lower[:SHOWN], upper[:SHOWN], colours)
        axes.axhline(truth, color="black", linewidth=1)
        axes.set(xticks=[], title=f"{name}\n{covered.mean():.1%} cover")
    panels[0].set_ylabel("reward per step")
    figure.supxlabel(
        f"95% intervals from {RUNS} runs each; the line is the exact gain",
        size="medium",
    )
    common.print_table(["Method", f"Coverage in {trials} trials", "Mean width"], rows)
    common.save_figure(figure, options.folder, "coverage")


if __name__ == "__main__":
    main()
