"""Tunes a linear controller on gymnax's cart-pole, and certifies how often it falls.

gymnax 1.x needs gymnasium below 1.4.
"""

import gymnax
import jax
import jax.numpy as jnp

from jaxmdp import search

NUM_STEPS = 200
ENV, ENV_PARAMS = gymnax.make("CartPole-v1")


def episode(key, gains, env_params):
    """The share of the episode that was lost, and whether the pole fell."""

    def step(carry, key):
        observation, state, fallen = carry
        action = (observation @ gains > 0).astype(int)
        observation, state, _, terminated, _, _ = ENV.step(
            key, state, action, env_params
        )
        # gymnax starts a new episode by itself, so the fall has to be remembered.
        fallen |= terminated
        return (observation, state, fallen), fallen

    reset_key, key = jax.random.split(key)
    start = (*ENV.reset(reset_key, env_params), False)
    _, fallen = jax.lax.scan(step, start, jax.random.split(key, NUM_STEPS))
    return fallen.mean(), fallen[-1]


def main():
    result = search.minimize(
        jax.random.key(0),
        episode,
        search.Gaussian(jnp.zeros(4), 0.0),
        ENV_PARAMS,
        cost_bound=1.0,
        num_iterations=30,
        num_samples=128,
        num_fresh_samples=2000,
    )
    print("mean gains:", result.distribution.mean)
    print(
        f"With 95% confidence the chance of a fall within {NUM_STEPS} steps is at "
        f"most {result.violation_bound:.4f}."
    )
    return result


if __name__ == "__main__":
    main()
