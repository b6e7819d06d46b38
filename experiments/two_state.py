"""The experiment of Zahavy et al. (2020): CFTP beside burn-ins on a two-state chain."""

from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

import jaxmdp
from experiments import chains, common

GAIN = 2 / 3
BURN_INS = (2, 4, 30)


def burnt_in(key: jax.Array, mdp: jaxmdp.MDP, steps: int, count: int) -> Any:
    """The rewards of runs that start on the right and first take `steps` steps."""

    def run(key: jax.Array) -> jax.Array:
        def advance(state: jax.Array, key: jax.Array) -> Any:
            return mdp.step(key, state, 0, mdp.params)

        return jax.lax.scan(advance, 1, jax.random.split(key, steps + 1))[1][-1]

    return jax.vmap(run)(jax.random.split(key, count))


def squared_errors(repeats: int, budget: int) -> dict[str, tuple[Any, Any]]:
    """For each method, the mean steps spent and the MSE after each sample."""
    mdp, key = jaxmdp.zoo.make("two-state").mdp, jax.random.key(0)
    count = repeats * (budget // 4)
    exact = jaxmdp.sample(key, mdp, [0, 0], num_copies=count, laziness=0.0).reward
    # As published, each row calls the simulator in both states.
    methods = {"CFTP": (exact, 2 * chains.coalescence_times(key, mdp, budget).mean())}
    for steps in BURN_INS:
        count = repeats * (budget // steps)
        own_key = jax.random.fold_in(key, steps)
        methods[f"burn-in {steps}"] = burnt_in(own_key, mdp, steps, count), steps
    errors = {}
    for name, (rewards, cost) in methods.items():
        totals = np.asarray(rewards, float).reshape(repeats, -1).cumsum(1)
        counts = np.arange(1, totals.shape[1] + 1)
        errors[name] = cost * counts, ((totals / counts - GAIN) ** 2).mean(0)
    return errors


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    repeats, budget = (5, 600) if options.quick else (200, 30_000)
    errors = squared_errors(repeats, budget)
    samples = budget // max(BURN_INS)
    common.print_table(
        ["Method", f"MSE at {samples:,} samples", f"MSE at {budget:,} steps"],
        [(name, mse[samples - 1], mse[-1]) for name, (_, mse) in errors.items()],
    )
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    by_samples, by_steps = figure.subplots(1, 2, sharey=True)
    for name, (steps, mse) in errors.items():
        by_samples.loglog(np.arange(1, samples + 1), mse[:samples], label=name)
        by_steps.loglog(steps, mse)
    for axes in (by_samples, by_steps):
        for denominator in (36, 576):
            axes.axhline(1 / denominator, color="grey", linestyle=":")
    by_samples.set(xlabel="samples", ylabel="mean squared error")
    by_steps.set(xlabel="simulator steps")
    by_samples.legend(title="dotted: 1/36 and 1/576")
    common.save_figure(figure, options.folder, "two_state")


if __name__ == "__main__":
    main()
