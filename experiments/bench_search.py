"""`minimize` beside evosax's CMA-ES, from the same start and on equal samples.

Both minimise cost + penalty × violation. Each final Gaussian is judged by `certify`
on the same fresh runs. Times are for training alone, after compilation.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from evosax.algorithms import CMA_ES

from experiments import common
from jaxmdp import search

NUM_SEEDS = 5
NUM_FRESH_SAMPLES = 20_000


def ours(task, num_iterations, num_samples, method):
    def train(key):
        return search.minimize(
            key,
            task.cost_fn,
            task.initial,
            task.params,
            cost_bound=task.cost_bound,
            penalty=task.penalty,
            num_iterations=num_iterations,
            num_samples=num_samples,
            method=method,
        ).distribution

    return jax.jit(train)


def cma_es(task, num_iterations, num_samples):
    strategy = CMA_ES(population_size=num_samples, solution=task.initial.mean)
    std = jnp.exp(task.initial.log_std).mean()
    settings = strategy.default_params.replace(std_init=std)

    def fitness(key, x):
        outcome = task.cost_fn(key, x, task.params)
        if task.penalty is None:
            return outcome.astype(float)
        return outcome[0] + task.penalty * outcome[1]

    def generation(state, key):
        ask_key, run_key, tell_key = jax.random.split(key, 3)
        population, state = strategy.ask(ask_key, state, settings)
        costs = jax.vmap(fitness)(jax.random.split(run_key, num_samples), population)
        return strategy.tell(tell_key, population, costs, state, settings)[0], None

    def train(key):
        first_key, key = jax.random.split(key)
        state = strategy.init(first_key, task.initial.mean, settings)
        keys = jax.random.split(key, num_iterations)
        state, _ = jax.lax.scan(generation, state, keys)
        # The strategy's own sampler, as its covariance may have no Cholesky factor.
        _, state = strategy.ask(key, state, settings)
        return jax.tree_util.Partial(
            _draw, strategy.get_mean(state), state.std * state.B * state.D
        )

    return jax.jit(train)


def _draw(mean, scale, key):
    offset = scale @ jax.random.normal(key, (mean.size,))
    return mean + offset.reshape(mean.shape)


def judge(task, train, num_seeds):
    """By seed: the mean cost, its bound, and the violation rate and its bound."""
    figures = []
    for seed in range(num_seeds):
        train_key, fresh_key = jax.random.split(jax.random.key(seed))
        found = search.certify(
            fresh_key,
            task.cost_fn,
            train(train_key),
            task.params,
            cost_bound=task.cost_bound,
            num_samples=NUM_FRESH_SAMPLES,
        )
        figures.append(
            (found.mean_cost, found.bound, found.violation_rate, found.violation_bound)
        )
    return np.array(figures, float)


def compare(name, task, quick):
    budget = (5, 64) if quick else (task.num_iterations, task.num_samples)
    baseline = None
    makers = {"CMA-ES": cma_es}
    for method in ("natural",) if quick else ("natural", "bound"):
        makers[method] = functools.partial(ours, method=method)
    for method, make in makers.items():
        train = make(task, *budget)
        figures = judge(task, train, 1 if quick else NUM_SEEDS)
        seconds = common.best_time(lambda f=train: f(jax.random.key(0)), repeats=5)
        baseline = baseline or seconds
        cost, bound, rate, rate_bound = np.median(figures, 0).tolist()
        collisions = ("", "") if task.penalty is None else (rate, rate_bound)
        worst = float(figures[:, 0].max())
        yield name, method, cost, worst, bound, *collisions, seconds, seconds / baseline


def main(arguments: list[str] | None = None) -> None:
    flags = common.parser(__doc__).parse_args(arguments)
    tasks = {"bowl-2": search.make_task("bowl")}
    if not flags.quick:
        tasks["bowl-50"] = search.make_task("bowl", dimension=50)
        tasks |= {name: search.make_task(name) for name in ("gates", "bicycle")}
    print(f"Medians over seeds, on {common.hardware()}")
    costs = ("Cost", "Worst seed", "Certified", "Violations", "Certified")
    common.print_table(
        ("Task", "Method", *costs, "Seconds", "Time / CMA-ES"),
        (row for item in tasks.items() for row in compare(*item, flags.quick)),
    )


if __name__ == "__main__":
    main()
