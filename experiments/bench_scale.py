"""How time and memory grow with cores, policies, copies and states. Needs Linux."""

import functools
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

import jaxmdp
from experiments import common


def on_cores(cores: list[int], job: Any, *arguments: Any) -> Any:
    """Runs `job` in a new process, so that it has its own devices and peak memory."""
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # Of this thread, and so of its children.
    try:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context) as pool:
            return pool.submit(measured, len(cores), job, *arguments).result()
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


def speed_up(cores: list[int], task: tuple[Any, ...]) -> list[Any]:
    """The ratio, and the most that these cores give: a separate run on each at once."""

    def seconds(own: list[int]) -> Any:
        return on_cores(own, evaluate_time, *task)[0]

    one, many = seconds(cores[:1]), seconds(cores)
    with ThreadPoolExecutor(len(cores)) as pool:
        ceiling = sum(one / each for each in pool.map(seconds, ([c] for c in cores)))
    return [task[0], task[2], one, many, one / many, ceiling]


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
    cores = sorted(os.sched_getaffinity(0))[:2]
    shared = [
        ("access-control", {}, 0.01),
        ("garnet", {"states": 256}, 0.002),
        ("queue", {}, 0.25),
    ]
    shapes = [(32, 512), (320, 512), (32, 5120)]
    large = [
        ("inventory", {"shelf_life": 4}, "up-to-15", 0.2),
        ("queue-line", {"queues": 10}, "even", 2.0),
    ]
    if options.quick:
        shared, shapes, large = [], [(1, 8)], []
    print(common.hardware())
    common.print_table(
        ["Problem", "ε", "One core, s", f"{len(cores)} cores, s", "Ratio", "Ceiling"],
        (speed_up(cores, task) for task in shared),
    )
    common.print_table(
        ["Policies", "Copies", "sample, s", "Peak MB"],
        ([*shape, *on_cores(cores[:1], sample_time, *shape)] for shape in shapes),
    )
    common.print_table(
        ["Problem", "Policy", "ε", "Gain", "With compiling, s", "Peak MB"],
        ([task[0], *on_cores(cores, first_evaluation, *task)] for task in large),
    )


if __name__ == "__main__":
    main()
