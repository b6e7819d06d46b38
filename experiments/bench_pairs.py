"""Lagged pairs beside rollouts that guess their burn-in, or are told it."""

import functools
import itertools
import resource
import time
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats

import jaxmdp
from experiments import chains, common

KEY = jax.random.key(0)
ASYMPTOTIC: dict[str, Any] = {"guarantee": "asymptotic"}


def queue_step(key: Array, length: Array, load: Array, params: None) -> Any:
    arrives = jax.random.uniform(key) < load / (1 + load)
    return jnp.maximum(length + 2 * arrives - 1, 0), {"length": length.astype(float)}


QUEUE = jaxmdp.Env(queue_step, lambda key, params: jnp.int32(0))


def loads(*values: float) -> jaxmdp.Policies:
    return jaxmdp.Policies(lambda key, length, load: load, jnp.array(values))


def rollouts(
    key: Array, system: tuple[Any, ...], runs: int, burn_in: int, steps: int
) -> Array:
    """`[P, runs]` means of a metric over `steps`, after `burn_in` more."""
    env, policies, metric = system

    def run(key: Array, weights: Any) -> Array:
        def advance(t: Array, carry: Any) -> Any:
            own = jax.random.fold_in(key, t)
            action = policies.act(own, carry[0], weights)
            state, reward = env.step(own, carry[0], action, env.params)
            reward = reward[metric] if metric else reward
            return state, carry[1] + (t >= burn_in) * reward / steps

        start = env.init(key, env.params), 0.0
        return jax.lax.fori_loop(0, burn_in + steps, advance, start)[1]

    keys = jax.random.split(key, runs)
    return jax.vmap(jax.vmap(run, (0, None)), (None, 0))(keys, policies.weights)


def price(name: str, system: tuple[Any, ...], epsilon: float, steps: int) -> list[Any]:
    """The informed rollout pays for neither its burn-in nor its variance."""
    env, policies, metric = system
    options = {"devices": jax.devices(), **ASYMPTOTIC}
    options["epsilon"] = {metric: epsilon} if metric else epsilon
    start = time.perf_counter()
    calls = jaxmdp.evaluate(KEY, env, policies, **options).num_steps.sum()
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    race = jaxmdp.select_best(
        KEY, env, policies, metric=metric, minimize=bool(metric), **options
    )
    means = np.asarray(rollouts(KEY, system, 256, steps // 4, steps), float)
    z = stats.norm.isf(0.05 / (2 * len(means)))
    informed = steps * means.var(1, ddof=1).sum() * (z / epsilon) ** 2
    share = float(race.evaluation.num_steps.sum() / calls)
    return [name, len(means), epsilon, seconds, megabytes, calls / informed, share]


def prices(quick: bool) -> Iterator[list[Any]]:
    if quick:
        yield price("queue", (QUEUE, loads(0.5, 0.2), "length"), 0.5, 400)
        return
    stock = jaxmdp.zoo.make("lost-sales", lead_time=10)
    rules = np.array(list(itertools.product(range(44, 60), (4, 5, 6, 60))))
    rules = jaxmdp.Policies(stock.policies.act, rules)
    yield price("lost-sales, lead time 10", (stock.mdp, rules, "cost"), 0.005, 8000)
    yield price("queue", (QUEUE, loads(0.9, 0.8, 0.5), "length"), 0.05, 50_000)
    network = jaxmdp.zoo.make("criss-cross")
    yield price("criss-cross", (network.mdp, network.policies, None), 0.01, 20_000)


def burn_ins(repeats: int, runs: int) -> Iterator[list[Any]]:
    """The queue at a load of 0.8, whose mean length is 4."""
    keys, system = jax.random.split(KEY, repeats), (QUEUE, loads(0.8), "length")

    def row(name: str, mean: Any, lower: Any, upper: Any, calls: Any) -> list[Any]:
        covered = f"{np.mean((lower <= 4) & (upper >= 4)):.1%}"
        return [name, float(np.mean(mean)), covered, float(np.mean(calls))]

    for burn_in in (0, 100, 1000):
        run = functools.partial(
            rollouts, system=system, runs=runs, burn_in=burn_in, steps=100
        )
        means = np.asarray(jax.lax.map(run, keys))
        interval, calls = chains.normal_interval(means), runs * (burn_in + 100)
        yield row(f"Burn-in of {burn_in}", means, *interval, calls)
    options = {"num_copies": runs, "horizon": 100, **ASYMPTOTIC}
    found = jax.lax.map(lambda key: jaxmdp.estimate(key, *system[:2], **options), keys)
    figures = (x["length"] for x in (found.gain, found.lower, found.upper))
    yield row("pairs", *figures, found.num_steps)


def main(arguments: list[str] | None = None) -> None:
    quick = common.parser(__doc__).parse_args(arguments).quick
    print(common.hardware())
    header = ["System", "Policies", "ε", "With compiling, s", "Peak so far, MB"]
    common.print_table(
        [*header, "Calls over the informed rollout's", "select_best's share"],
        prices(quick),
    )
    common.print_table(
        ["Method", "Mean", "Coverage", "Calls"],
        burn_ins(*((2, 64) if quick else (200, 4000))),
    )


if __name__ == "__main__":
    main()
