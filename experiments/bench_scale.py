"""How time and memory grow with cores, policies, copies and states. Needs Linux."""

import functools
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

import jaxmdp
from experiments import common


def on_cores(cores: int, job: Any, *arguments: Any) -> Any:
    """Runs `job` in a new process, so that it has its own devices and peak memory."""
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usual)[:cores])
    try:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(measured, cores, job, *arguments).result()
    finally:
        os.sched_setaffinity(0, usual)


def measured(cores: int, job: Any, *arguments: Any) -> list[Any]:
    """The figures of `job`, and the peak resident megabytes."""
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", cores)
    figures = job(*arguments)
    return [*figures, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]


def evaluate_time(name: str, options: dict[str, Any], epsilon: float) -> list[Any]:
    problem = jaxmdp.zoo.make(name, **options)
    task = (jax.random.key(0), problem.mdp, problem.policies)
    run = functools.partial(jaxmdp.evaluate, *task, epsilon=epsilon)
    return [common.best_time(lambda: run(devices=jax.devices()), repeats=5)]


def sample_time(policies: int, copies: int) -> list[Any]:
    mdp = jaxmdp.zoo.make("garnet", states=256).table()
    batch = np.random.default_rng(0).integers(4, size=(policies, 256))
    run = functools.partial(jaxmdp.sample, jax.random.key(0), mdp, batch)
    return [common.best_time(lambda: run(num_copies=copies))]


def first_evaluation(
    name: str, options: dict[str, Any], policy: str, epsilon: float
) -> list[Any]:
    start = time.perf_counter()
    problem = jaxmdp.zoo.make(name, **options)
    index = problem.policy_names.index(policy)
    task = (jax.random.key(0), problem.mdp, problem.policies[index : index + 1])
    result = jaxmdp.evaluate(*task, epsilon=epsilon, devices=jax.devices())
    interval = f"{result.gain[0]:.3f} in [{result.lower[0]:.3f}, {result.upper[0]:.3f}]"
    return [policy, epsilon, interval, time.perf_counter() - start]


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    cores = min(2, len(os.sched_getaffinity(0)))
    shared = [("queue", {}, 0.25), ("garnet", {"states": 256}, 0.002)]
    shapes = [(32, 512), (320, 512), (32, 5120)]
    large = [
        ("inventory", {"shelf_life": 4}, "up-to-15", 0.2),
        ("queue-line", {"queues": 10}, "even", 2.0),
    ]
    if options.quick:
        shared, shapes, large = [], [(1, 8)], []
    print(common.hardware())

    def speed_up(task: Any) -> list[Any]:
        one, many = (on_cores(n, evaluate_time, *task)[0] for n in (1, cores))
        return [task[0], one, many, one / many]

    header = ["Problem", "One core, s", f"{cores} cores, s", "Ratio"]
    common.print_table(header, map(speed_up, shared))
    common.print_table(
        ["Policies", "Copies", "sample, s", "Peak MB"],
        ([*shape, *on_cores(1, sample_time, *shape)] for shape in shapes),
    )
    common.print_table(
        ["Problem", "Policy", "ε", "Gain", "With compiling, s", "Peak MB"],
        ([task[0], *on_cores(cores, first_evaluation, *task)] for task in large),
    )


if __name__ == "__main__":
    main()
