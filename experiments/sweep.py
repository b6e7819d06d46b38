"""The best policy of a queue, by a vmapped sweep over arrival rate and price."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

import jaxmdp
from experiments import common

STATES = 12
SLOW, FAST = 0.25, 0.55
THRESHOLDS = np.array([1, 2, 3, 5, 8, STATES])
POLICIES = (np.arange(STATES) >= THRESHOLDS[:, None]).astype(np.int32)


def step(key: jax.Array, length: jax.Array, fast: jax.Array, params: Any) -> Any:
    arrival, price = params
    event = jax.random.uniform(key)
    change = (event < arrival) * 1 - (event >= 1 - jnp.where(fast, FAST, SLOW))
    return jnp.clip(length + change, 0, STATES - 1), -length - price * fast


def exact_gains(arrival: Any, price: Any) -> Any:
    """From the balance equations of a birth-death chain."""
    odds = arrival[..., None, None] / np.where(POLICIES, FAST, SLOW)
    odds[..., 0] = 1
    law = odds.cumprod(-1)
    rewards = -np.arange(STATES) - price[..., None, None] * POLICIES
    return (law * rewards).sum(-1) / law.sum(-1)


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    side, copies = (2, 8) if options.quick else (16, 256)
    arrival, price = np.meshgrid(np.linspace(0.1, 0.4, side), np.geomspace(1, 60, side))

    def evaluate(arrival: jax.Array, price: jax.Array) -> jaxmdp.Evaluation:
        mdp = jaxmdp.MDP(
            step,
            (arrival, price),
            num_states=STATES,
            num_actions=2,
            reward_range=(1 - STATES - price, 0.0),
        )
        key = jax.random.key(0)
        return jaxmdp.estimate(key, mdp, POLICIES, num_copies=copies, horizon=1024)

    result = jax.device_get(jax.jit(jax.vmap(jax.vmap(evaluate)))(arrival, price))
    truth, best = exact_gains(arrival, price), result.gain.argmax(-1)
    loss = truth.max(-1) - np.take_along_axis(truth, best[..., None], -1)[..., 0]
    covered = ((result.lower <= truth) & (truth <= result.upper)).all(-1)
    common.print_table(
        ["Models", "All intervals cover", "The winner is the best", "Greatest loss"],
        [(side**2, int(covered.sum()), int((loss == 0).sum()), float(loss.max()))],
    )
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    axes, ranks = figure.subplots(), np.arange(len(THRESHOLDS))
    steps = BoundaryNorm(np.append(ranks, len(ranks)) - 0.5, 256)
    image = axes.pcolormesh(arrival, price, best, norm=steps)
    bar = figure.colorbar(image, label="best length from which to serve fast")
    bar.set_ticks(ranks, labels=[*map(str, THRESHOLDS[:-1]), "never"])
    axes.set(xlabel="arrival rate", ylabel="price of fast service", yscale="log")
    common.save_figure(figure, options.folder, "sweep")


if __name__ == "__main__":
    main()
