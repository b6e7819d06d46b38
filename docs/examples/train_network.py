"""Trains a small network on access control by unbiased policy gradients.

The whole run, sampling included, is one `lax.scan`. The table is used only to score
the result. Run it with `python docs/examples/train_network.py`.
"""

import jax
import jax.numpy as jnp
import optax

import jaxmdp

PROBLEM = jaxmdp.zoo.make("access-control")
HIDDEN = 16
STEPS = 300
SAMPLES = 256


def initial_weights(key):
    """The last layer starts at zero, so the first policy is uniform."""
    return {
        "hidden": jax.random.normal(key, (3, HIDDEN)),
        "output": jnp.zeros((HIDDEN, PROBLEM.mdp.num_actions)),
    }


def policy_of(weights):
    """Probabilities `[S, A]`, from the free servers and the customer's priority."""
    free, priority = jnp.divmod(jnp.arange(PROBLEM.mdp.num_states), 4)
    inputs = jnp.stack([free / 3 - 1, priority - 1.5, jnp.ones(free.shape)], axis=1)
    return jax.nn.softmax(jnp.tanh(inputs @ weights["hidden"]) @ weights["output"])


@jax.jit
def train(key, weights):
    """Returns the last weights, and the worst status of any step."""
    optimizer = optax.chain(optax.scale(-1), optax.adam(0.02))

    def step(carry, key):
        weights, state = carry
        gradient = jaxmdp.policy_gradient(
            key, PROBLEM.mdp, policy_of, weights, num_samples=SAMPLES
        )
        updates, state = optimizer.update(gradient.mean, state)
        return (optax.apply_updates(weights, updates), state), gradient.status

    start = weights, optimizer.init(weights)
    (weights, _), statuses = jax.lax.scan(step, start, jax.random.split(key, STEPS))
    return weights, statuses.max()


def main():
    first_key, training_key = jax.random.split(jax.random.key(0))
    first = initial_weights(first_key)
    last, status = train(training_key, first)
    if status != jaxmdp.Status.OK:
        raise RuntimeError(jaxmdp.Status(int(status)).message)
    table = PROBLEM.table()
    print(f"uniform {jaxmdp.exact.evaluate(table, policy_of(first)).gain:.4f}")
    print(f"trained {jaxmdp.exact.evaluate(table, policy_of(last)).gain:.4f}")
    print(f"optimal {jaxmdp.exact.solve(table).gain:.4f}")


if __name__ == "__main__":
    main()
