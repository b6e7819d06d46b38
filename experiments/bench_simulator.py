"""The cost of a simulator call inside the kernel, and of the guarantee in all."""

import functools
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import jax
import numpy as np

import jaxmdp
from experiments import chains, common
from jaxmdp._src.samplers.cftp.kernel import Matrix

KEY = jax.random.key(0)
PROBLEMS = {
    "access-control": {},
    "queue": {},
    "inventory": {"shelf_life": 3},
    "garnet": {"states": 1024},
}
SHARE_OF_RANGE = 0.005


def count_calls(run: Callable[[], Any]) -> int:
    """The steps that the kernel takes for real particles, padding apart."""
    counts: list[int] = []

    def counting(method: Any) -> Any:
        def for_tile(matrix: Matrix, lane: jax.Array, real: jax.Array) -> Any:
            def counted(*arguments: Any) -> Any:
                jax.debug.callback(lambda n: counts.append(int(n)), real.sum())
                return method(matrix, lane, real)(*arguments)

            return counted

        return for_tile

    jax.clear_caches()
    with mock.patch.multiple(
        Matrix, past=counting(Matrix.past), future=counting(Matrix.future)
    ):
        jax.block_until_ready(run())
        jax.effects_barrier()
    jax.clear_caches()
    return sum(counts)


def call_cost(name: str, particles: int) -> list[Any]:
    problem = jaxmdp.zoo.make(name, **PROBLEMS[name])
    mdp, policies = problem.mdp, jax.device_put(problem.policies[-8:])
    copies = max(1, particles // (len(policies) * mdp.num_states))
    run = functools.partial(jaxmdp.sample, KEY, mdp, policies, num_copies=copies)
    inside = common.best_time(run) / count_calls(run)

    def plain(runs: int) -> float:
        horizon = max(64, 8 * particles // (runs * len(policies)))
        run = functools.partial(chains.rollouts, KEY, mdp, policies, horizon)
        seconds = common.best_time(lambda: run(num_runs=runs))
        return seconds / (len(policies) * runs * horizon)

    # The rollout gets its best width.
    best = min(plain(particles // share) for share in (8, 128, 2048)[: particles // 8])
    return [name, mdp.num_states, inside * 1e9, best * 1e9, inside / best]


def total_cost(name: str, share: float) -> list[Any]:
    problem = jaxmdp.zoo.make(name, **PROBLEMS[name])
    mdp, policies = problem.mdp, problem.policies[-8:]
    epsilon = share * float(np.ptp(mdp.reward_range))
    table = problem.table()
    truth = jaxmdp.exact.evaluate(table, policies).gain

    def covered(lower: Any, upper: Any) -> str:
        return f"{np.sum((lower <= truth) & (truth <= upper))}/{len(truth)}"

    certify = functools.partial(jaxmdp.evaluate, KEY, mdp, policies, epsilon=epsilon)
    start = time.perf_counter()
    result = certify()
    first_call = time.perf_counter() - start

    def roll(horizon: int) -> Any:
        means = chains.rollouts(KEY, mdp, policies, horizon, num_runs=100)
        return chains.normal_interval(means)

    horizon = 1000
    while np.ptp(roll(horizon), axis=0).max() > 2 * epsilon:
        horizon *= 2
    return [
        name,
        first_call,
        common.best_time(certify, repeats=1),
        covered(result.lower, result.upper),
        common.best_time(lambda: roll(horizon)),
        covered(*roll(horizon)),
        common.best_time(lambda: jaxmdp.exact.evaluate(table, policies)),
    ]


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    names, share = list(PROBLEMS), SHARE_OF_RANGE
    particles = 2**19 if jax.default_backend() == "cpu" else 2**24
    if options.quick:
        names, share, particles = names[:1], 0.1, 8
    print(common.hardware())
    common.print_table(
        ["Problem", "States", "A call in the kernel, ns", "In a rollout, ns", "Ratio"],
        (call_cost(name, particles) for name in names),
    )
    header = ["Problem", "evaluate, first call, s", "Compiled, s", "Covered"]
    common.print_table(
        [*header, "Rollouts, s", "Covered", "Exact, s"],
        (total_cost(name, share) for name in names),
    )


if __name__ == "__main__":
    main()
