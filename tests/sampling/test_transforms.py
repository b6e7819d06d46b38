"""`sample` inside a user's own program."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jaxmdp
from jaxmdp import Status
from jaxmdp._src.base import tuning

POLICIES = np.array([[1] * 6, [0, 0, 1, 1, 1, 1]])
KEYS = jax.random.split(jax.random.key(0), 4)
RATES = np.float32([0.1, 0.3, 0.5, 0.7])
SIZES = {"num_states": 6, "num_actions": 2, "reward_range": (-5.0, 0.0)}


def queue_step(key, length, serve, rate):
    arrives, leaves = jax.random.uniform(key, (2,)) < jnp.stack([rate, 0.6 * serve])
    return jnp.clip(length + arrives - leaves, 0, 5), -length.astype(float)


def states(key, rate, step=queue_step):
    mdp = jaxmdp.MDP(step, rate, **SIZES)
    return jaxmdp.sample(key, mdp, POLICIES, num_copies=32).state


@pytest.fixture(scope="module")
def one_by_one():
    expected = np.stack([states(*pair) for pair in zip(KEYS, RATES, strict=True)])
    assert len(np.unique(expected)) == 6
    return expected


def test_vmap_over_keys_and_a_rate_that_the_simulator_closes_over(one_by_one):
    def closed_over(key, rate):
        return states(key, None, lambda *args: queue_step(*args[:3], rate))

    swept = jax.jit(jax.vmap(jax.vmap(closed_over, (None, 0)), (0, None)))(KEYS, RATES)
    np.testing.assert_array_equal(np.einsum("ii...->i...", swept), one_by_one)


def test_vmap_with_members_side_by_side_as_on_an_accelerator(one_by_one, monkeypatch):
    three_members = 3 * len(POLICIES) * 32 * 6
    sizes = dataclasses.replace(tuning.CPU, burst=4, sweep_particles=three_members)
    monkeypatch.setattr(tuning, "_for_device", lambda _: sizes)
    np.testing.assert_array_equal(jax.jit(jax.vmap(states))(KEYS, RATES), one_by_one)


def test_scan(one_by_one):
    _, scanned = jax.lax.scan(lambda _, pair: (_, states(*pair)), None, (KEYS, RATES))
    np.testing.assert_array_equal(scanned, one_by_one)


def test_vmap_inside_a_shard_map(one_by_one):
    devices = jax.devices()[:2]
    mesh = jax.sharding.Mesh(np.array(devices), ("sweep",))
    split = PartitionSpec("sweep")
    run = jax.shard_map(jax.vmap(states), mesh=mesh, in_specs=split, out_specs=split)
    np.testing.assert_array_equal(jax.jit(run)(KEYS, RATES), one_by_one)


def test_new_values_compile_nothing(compilations):
    def run(rate, policies, **options):
        mdp = jaxmdp.MDP(lambda *args: queue_step(*args), rate, **SIZES)
        jaxmdp.sample(KEYS[0], mdp, policies, num_copies=31, **options)
        return len(compilations)

    first = run(RATES[0], POLICIES)
    assert first > 0
    assert run(RATES[1], POLICIES[::-1], horizon=7, max_depth=9, first_copy=3) == first


def test_double_precision_gives_the_same_states_of_a_table():
    mdp = jaxmdp.tabular([[[0.5, 0.5]], [[1.0, 0.0]]], [1.0, 0.0])
    single = jaxmdp.sample(KEYS[0], mdp, [0, 0], num_copies=64)
    with jax.enable_x64():
        mdp = jaxmdp.tabular([[[0.5, 0.5]], [[1.0, 0.0]]], [1.0, 0.0])
        double = jaxmdp.sample(KEYS[0], mdp, [0, 0], num_copies=64)
    assert double.reward.dtype == np.float64
    np.testing.assert_array_equal(double.state, single.state)


def faulty_step(key, state, action, params):
    """Moves at random, but returns `params` from state 3 under action 1."""
    good = (jax.random.randint(key, (), 0, 6), -1.0)
    broken = (state == 3) & (action == 1)
    return tuple(jnp.where(broken, *pair) for pair in zip(params, good, strict=True))


@jax.jit
def with_fault(params, last_action):
    mask = np.ones((6, 3), bool)
    mask[5, 2] = False
    mdp = jaxmdp.MDP(
        faulty_step, params, **SIZES | {"num_actions": 3}, action_mask=mask
    )
    policies = jnp.array([[0] * 6, [1] * 6]).at[1, 5].set(last_action)
    return jaxmdp.sample(KEYS[0], mdp, policies, num_copies=32, horizon=200)


@pytest.mark.parametrize(
    ("params", "last_action", "status"),
    [
        ((6, -1.0), 1, Status.STATE_OUT_OF_RANGE),
        ((-1, -1.0), 1, Status.STATE_OUT_OF_RANGE),
        ((0, 0.5), 1, Status.REWARD_OUT_OF_RANGE),
        ((0, np.nan), 1, Status.REWARD_OUT_OF_RANGE),
        ((0, -1.0), 2, Status.MASKED_ACTION),
        ((0, -1.0), 3, Status.INVALID_POLICY),
        ((0, -1.0), -1, Status.INVALID_POLICY),
    ],
)
def test_under_jit_a_fault_gives_a_status_and_no_number(params, last_action, status):
    samples = jax.device_get(with_fault(params, last_action))
    assert (samples.status[0] == Status.OK).all()
    assert (samples.reward[0] == -1).all()
    assert (samples.status[1] == status).all()
    assert (samples.state[1] == -1).all()
    for figure in (samples.reward, samples.reward_low, samples.reward_high):
        assert np.isnan(figure[1]).all()


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        (lambda key, s, a, _: (s / 2, 0.0), {}, "must be an integer"),
        (lambda key, s, a, _: ((s, s), 0.0), {}, "one integer"),
        (lambda key, s, a, _: s, {}, r"\(next_state, reward\)"),
        (lambda key, s, a: (s, 0.0), {}, r"\(key, state, action, params\)"),
        (queue_step, {"num_copies": 0}, "num_copies"),
        (queue_step, {"laziness": 1.0}, "laziness"),
        (queue_step, {"horizon": 0}, "horizon"),
        (queue_step, {"max_depth": 2.5}, "max_depth"),
    ],
)
def test_what_shows_while_tracing_is_raised(step, options, cause):
    mdp = jaxmdp.MDP(step, 0.5, **SIZES)
    with pytest.raises(ValueError, match=cause):
        jaxmdp.sample(KEYS[0], mdp, POLICIES, **{"num_copies": 4} | options)
