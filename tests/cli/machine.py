"""A user's simulators. A machine works (0) or is broken (1); action 1 repairs it.

Working pays 1. It breaks with chance `wear`, and a repair succeeds with chance
0.5, so that always repairing gains 0.5 / (0.5 + wear), and never repairing 0.
"""

import signal

import jax
import jax.numpy as jnp

import jaxmdp

SIZES = {"num_states": 2, "num_actions": 2, "reward_range": (0.0, 1.0)}


def step(key, state, action, wear):
    chance = jnp.where(state == 0, wear, 0.5 * action)
    return state ^ jax.random.bernoulli(key, chance), 1.0 - state


def with_policies(mdp):
    return jaxmdp.zoo.Problem(
        mdp=mdp, policies=[[0, 0], [1, 1]], policy_names=["neglect", "repair"]
    )


def problem(wear=0.125):
    print("loading the machine")
    return with_policies(jaxmdp.MDP(step, wear, **SIZES))


def costly(wear=0.125, fail_at=None, interrupt_at=None):
    calls = 0

    def simulate(rng, state, action):
        nonlocal calls
        calls += 1
        if calls == fail_at:
            raise RuntimeError("the licence server is down")
        if calls == interrupt_at:
            signal.raise_signal(signal.SIGTERM)
        return state ^ (rng.random() < (0.5 * action if state else wear)), 1.0 - state

    return with_policies(jaxmdp.SampleMatrix(simulate, **SIZES))


def coin_step(key, state, action, params):
    """Each step pays 1, and ends the episode with chance 1/4."""
    return state, 1.0, jax.random.poisson(key, jnp.log(4.0)) == 0


def branching_step(key, state, action, params):
    return (0 if state else 1), 0.0


bare = jaxmdp.MDP(step, 0.125, **SIZES)
overpaid = with_policies(jaxmdp.MDP(step, 0.1, **SIZES | {"reward_range": (0.0, 0.5)}))
untraceable = jaxmdp.MDP(branching_step, **SIZES)
fractional = jaxmdp.MDP(step, 0.125, **SIZES | {"num_states": 2.5})
ordered = jaxmdp.MonotoneMDP(step, bottom=0, top=1, reward_range=(0.0, 1.0))
coin = jaxmdp.MDP(coin_step, num_states=1, num_actions=1, reward_range=(0.0, 1.0))
