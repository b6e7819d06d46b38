"""The kernel against the published algorithm, on the same D, sample for sample."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxmdp
from jaxmdp._src.base import bits, tuning
from jaxmdp._src.chains.kinds import chain_of
from jaxmdp._src.samplers.cftp.kernel import ExactCopies, Matrix
from jaxmdp._src.samplers.protocol import Lanes

STATES, ACTIONS, BRANCHES, POLICIES, COPIES, ROWS = 9, 2, 3, 3, 20, 200
seeds = st.integers(0, 2**31 - 1)
caps = st.sampled_from([ROWS, ROWS, 37, 8, 2, 1])


def random_arrays(rng):
    """Few distinct targets give transient states, cycles and several classes."""
    reach = rng.choice([2, 3, STATES])
    jumps = rng.integers(reach, size=(STATES, ACTIONS, BRANCHES))
    successors = (np.arange(STATES)[:, None, None] * rng.integers(4) + jumps) % STATES
    laws = rng.dirichlet(np.full(BRANCHES, rng.choice([0.3, 3])), (STATES, ACTIONS))
    return (laws + 1e-3) / (1 + BRANCHES * 1e-3), successors


def random_table(rng):
    laws, successors = random_arrays(rng)
    return jaxmdp.tabular(laws, rng.random(STATES), successors=successors)


def step(key, state, action, params):
    laws, successors = params
    branch = (jax.random.uniform(key) > laws[state, action, :-1].cumsum()).sum()
    return successors[state, action, branch], state / STATES


def random_simulator(rng):
    sizes = {"num_states": STATES, "num_actions": ACTIONS}
    return jaxmdp.MDP(step, random_arrays(rng), **sizes, reward_range=(0, 1))


def random_policies(rng, stochastic):
    if stochastic:
        return rng.dirichlet(np.ones(ACTIONS), (POLICIES, STATES))
    return rng.integers(ACTIONS, size=(POLICIES, STATES))


@functools.partial(jax.jit, static_argnames="laziness")
def whole_rows(key, chain, laziness):
    """The maps `[P, N, ROWS, S]` that each policy reads; index 0 is time -1."""
    shape = (POLICIES, COPIES, ROWS, STATES)
    policy, copy, row, state = jnp.indices(shape, jnp.int32).reshape(4, -1)
    lanes = Lanes(copy=copy, policy=policy, wanted=None, hint=None)
    matrix = Matrix(bits.seed_of(key), chain.ready(), lanes, laziness)
    return matrix.past(jnp.arange(copy.size), None)(row + 1, state).reshape(shape)


def textbook(key, mdp, policies, laziness, cap):
    maps = np.asarray(whole_rows(key, chain_of(mdp, policies), laziness))
    image = np.broadcast_to(np.arange(STATES), (POLICIES, COPIES, STATES))
    occurs = slice(None) if mdp.state_mask is None else mdp.state_mask
    for row in range(cap):
        image = np.take_along_axis(image, maps[:, :, row], 2)
    image = image[..., occurs]
    return np.where(np.ptp(image, 2) == 0, image[..., 0], -1)


@pytest.mark.parametrize(
    ("model", "stochastic", "laziness"),
    [
        (random_table, False, 0.0),
        (random_table, True, 0.125),
        (random_simulator, False, 0.5),
    ],
)
@given(seed=seeds, cap=caps)
def test_sample_equals_the_textbook(model, stochastic, laziness, seed, cap):
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    mdp, policies = model(rng), random_policies(rng, stochastic)
    samples = jaxmdp.sample(
        key, mdp, policies, num_copies=COPIES, laziness=laziness, max_depth=cap
    )
    expected = textbook(key, mdp, policies, laziness, cap)
    np.testing.assert_array_equal(samples.state, expected)
    np.testing.assert_array_equal(samples.status == jaxmdp.Status.OK, expected >= 0)


draw = jax.jit(ExactCopies.__call__, static_argnames="tuning")


@pytest.mark.parametrize(
    "sizes",
    [
        {"particles": 7 * STATES, "tiles": (16, 5), "spill": 1},
        {"particles": 2**12, "tiles": (128, 32), "spill": 2, "burst": 4, "unroll": 2},
    ],
)
@given(seed=seeds, cap=caps, first_depth=st.sampled_from([0, 1, 5, 10**6]))
def test_a_sample_depends_on_its_copy_and_policy_alone(sizes, seed, cap, first_depth):
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    mdp, policies = random_table(rng), random_policies(rng, stochastic=False)
    usual = jaxmdp.sample(
        key, mdp, policies, num_copies=COPIES, laziness=0.0, max_depth=cap, horizon=11
    )
    policy, copy = rng.integers(POLICIES, size=50), rng.integers(COPIES, size=50)
    wanted = rng.random(50) < rng.choice([0.1, 0.8, 1])
    lanes = Lanes(
        copy=jnp.int32(copy),
        policy=jnp.int32(POLICIES - 1 - policy),
        wanted=wanted,
        hint=jnp.int32(first_depth),
    )
    draws, _ = draw(
        ExactCopies.checked(11, cap, 0.0),
        bits.seed_of(key),
        chain_of(mdp, policies[::-1]),
        lanes,
        tuning=dataclasses.replace(tuning.CPU, **sizes),
    )
    usual, draws = jax.device_get((usual, draws))
    np.testing.assert_array_equal(
        draws.status[wanted], usual.status[policy, copy][wanted]
    )
    done = wanted & (draws.status == jaxmdp.Status.OK)
    np.testing.assert_array_equal(
        draws.detail[0][done], usual.state[policy, copy][done]
    )
    np.testing.assert_allclose(
        draws.values[done, 0], usual.reward[policy, copy][done], rtol=3e-7
    )


def test_first_copy_continues_a_call_whatever_the_other_policies():
    rng, key = np.random.default_rng(5), jax.random.key(0)
    mdp, policies = random_table(rng), random_policies(rng, stochastic=True)
    options = {"laziness": 0.125, "max_depth": ROWS}
    whole = jaxmdp.sample(key, mdp, policies, num_copies=COPIES, **options)
    part = jaxmdp.sample(key, mdp, policies[1], num_copies=8, first_copy=12, **options)
    assert len(np.unique(part.state)) > 1
    np.testing.assert_array_equal(part.state, whole.state[1, 12:])
    np.testing.assert_array_equal(part.reward, whole.reward[1, 12:])
