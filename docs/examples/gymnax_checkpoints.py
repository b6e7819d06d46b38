"""Trains a small network on gymnax's cart-pole, and picks its best checkpoint.

Training is REINFORCE with optax. It is one `lax.scan`, which also evaluates each
checkpoint roughly with `estimate`. Then `select_best` races them all on fresh episodes.
Run it with `python docs/examples/gymnax_checkpoints.py`.
"""

import gymnax
import jax
import jax.numpy as jnp
import optax

import jaxmdp

CARTPOLE, PARAMS = gymnax.make("CartPole-v1")
ENV = jaxmdp.io.from_gymnax(CARTPOLE, PARAMS)
OPTIMIZER = optax.adam(0.01)
HIDDEN = 16
ROLLOUTS = 32
ROLLOUT_STEPS = 200
UPDATES_PER_CHECKPOINT = 3


def logit(weights, observation):
    """The log-odds of a push to the right."""
    return jnp.tanh(observation @ weights["hidden"]) @ weights["output"]


def act(key, observation, weights):
    return jax.random.bernoulli(key, jax.nn.sigmoid(logit(weights, observation)))


def rollout(key, weights):
    """The observations and actions of one episode, and which steps belong to it."""

    def step(carry, key):
        observation, state, alive = carry
        action_key, step_key = jax.random.split(key)
        action = act(action_key, observation, weights).astype(int)
        after, state, _, fell, _, _ = CARTPOLE.step(step_key, state, action, PARAMS)
        return (after, state, alive & ~fell), (observation, action, alive)

    keys = jax.random.split(key, ROLLOUT_STEPS + 1)
    return jax.lax.scan(step, (*CARTPOLE.reset(keys[0], PARAMS), True), keys[1:])[1]


def update(carry, key):
    weights, state = carry
    keys = jax.random.split(key, ROLLOUTS)
    observations, actions, alive = jax.vmap(rollout, (0, None))(keys, weights)
    to_go = jnp.cumsum(alive[:, ::-1], axis=1)[:, ::-1]
    advantage = alive * (to_go - to_go.sum(0) / jnp.maximum(alive.sum(0), 1))

    def loss(weights):
        logits = logit(weights, observations)
        return (advantage * optax.sigmoid_binary_cross_entropy(logits, actions)).mean()

    updates, state = OPTIMIZER.update(jax.grad(loss)(weights), state)
    return (optax.apply_updates(weights, updates), state), None


def train(key, num_checkpoints):
    """The checkpoints, stacked, and an `Evaluation` of each."""

    def until_checkpoint(carry, key):
        keys = jax.random.split(key, UPDATES_PER_CHECKPOINT + 1)
        carry, _ = jax.lax.scan(update, carry, keys[1:])
        policy = jaxmdp.Policies.stack(act, [carry[0]])
        return carry, (carry[0], jaxmdp.estimate(keys[0], ENV, policy, num_copies=64))

    keys = jax.random.split(key, num_checkpoints + 1)
    hidden = jax.random.normal(keys[0], (4, HIDDEN))
    weights = {"hidden": hidden, "output": jnp.zeros(HIDDEN)}
    start = weights, OPTIMIZER.init(weights)
    return jax.lax.scan(until_checkpoint, start, keys[1:])[1]


def main(num_checkpoints=32, epsilon=5.0):
    training_key, race_key = jax.random.split(jax.random.key(0))
    checkpoints, rough = train(training_key, num_checkpoints)
    if (status := rough.status.max()) != jaxmdp.Status.OK:
        raise RuntimeError(jaxmdp.Status(int(status)).message)
    print("while training:", rough.episode_return.ravel().round())
    names = [
        f"update {UPDATES_PER_CHECKPOINT * (i + 1)}" for i in range(num_checkpoints)
    ]
    policies = jaxmdp.Policies(act, checkpoints, names=names)
    best = jaxmdp.select_best(race_key, ENV, policies, epsilon=epsilon, progress=True)
    print(best)
    return checkpoints, rough, best


if __name__ == "__main__":
    main()
