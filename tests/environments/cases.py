"""A table behind an `Env`'s interface, with its exact returns."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxmdp

KEY = jax.random.key(0)

# From state 0, action 0 mostly ends at once. Long episodes pass state 2, which pays.
LAWS = np.array(
    [
        [[0.1, 0.2, 0, 0.7], [0.2, 0.6, 0.1, 0.1]],
        [[0.1, 0.3, 0.4, 0.2], [0, 0.2, 0.7, 0.1]],
        [[0, 0.1, 0.8, 0.1], [0.1, 0, 0.85, 0.05]],
    ]
)
REWARDS = np.array([[0, -0.25], [0.25, 0], [1, 0.5]])
ACTIONS = np.array([[0, 0, 0], [1, 1, 0], [1, 1, 1]])


def step(key, state, action, params):
    laws, rewards = params
    after = jax.random.choice(key, 4, p=laws[state["at"], action])
    return {"at": after % 3}, rewards[state["at"], action], after == 3


def env(params=(LAWS, REWARDS), **keywords):
    return jaxmdp.Env(
        step,
        lambda key, params: {"at": 0},
        params,
        observe=lambda state, params: state["at"],
        **{"reward_range": (-0.25, 1)} | keywords,
    )


def policies(actions=ACTIONS, **keywords):
    return jaxmdp.Policies(lambda key, s, own: own[s], jnp.asarray(actions), **keywords)


def returns(actions=ACTIONS, steps=2000, discount=1.0, rewards=REWARDS):
    """By backward induction."""
    value, states = np.zeros((len(actions), 3)), np.arange(3)
    for _ in range(steps):
        ahead = np.einsum("pst,pt->ps", LAWS[states, actions, :3], value)
        value = rewards[states, actions] + discount * ahead
    return value[:, 0]


def covers(result, truth):
    lower, upper = result.episode_return_lower, result.episode_return_upper
    return np.asarray((lower <= truth) & (truth <= upper))
