"""Trains with evosax's CMA-ES, then certifies the Gaussian that it found."""

import jax
import jax.numpy as jnp
from evosax.algorithms import CMA_ES

from jaxmdp import search

POPULATION = 128
GENERATIONS = 15


def train(key, task):
    """CMA-ES samples from N(mean, std² C)."""
    strategy = CMA_ES(population_size=POPULATION, solution=task.initial.mean)
    settings = strategy.default_params.replace(std_init=0.5)

    def generation(state, key):
        ask_key, run_key, tell_key = jax.random.split(key, 3)
        population, state = strategy.ask(ask_key, state, settings)
        run_keys = jax.random.split(run_key, POPULATION)
        costs = jax.vmap(task.cost_fn, (0, 0, None))(run_keys, population, task.params)
        state, _ = strategy.tell(tell_key, population, costs, state, settings)
        return state, None

    first_key, key = jax.random.split(key)
    state = strategy.init(first_key, task.initial.mean, settings)
    state, _ = jax.lax.scan(generation, state, jax.random.split(key, GENERATIONS))
    return search.FullGaussian(state.mean, state.std * jnp.linalg.cholesky(state.C))


def main():
    task = search.make_task("bowl", dimension=5)
    train_key, certify_key = jax.random.split(jax.random.key(0))
    distribution = train(train_key, task)
    certificate = search.certify(
        certify_key,
        task.cost_fn,
        distribution,
        task.params,
        cost_bound=task.cost_bound,
        num_samples=10_000,
    )
    truth = task.truth(distribution, task.params)
    print(f"With 95% confidence the expected cost is at most {certificate.bound:.5f}.")
    print(f"In truth it is {truth:.5f}.")
    return certificate, truth


if __name__ == "__main__":
    main()
