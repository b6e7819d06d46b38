import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmdp
from jaxmdp import Status

LAWS = np.array(
    [
        [[0.5, 0.25, 0.25], [0.0, 1.0, 0.0]],
        [[0.1, 0.0, 0.9], [0.3, 0.3, 0.4]],
        [[1.0, 0.0, 0.0], [0.2, 0.8, 0.0]],
    ]
)
REWARDS = np.arange(6.0).reshape(3, 2)
DRAWS = 20_000
TOLERANCE = 4.5 * 0.5 / DRAWS**0.5


def changed(array, index, value):
    array = np.array(array)
    array[index] = value
    return array


def steps(mdp):
    """Many results of `step` for every pair, `[S, A, DRAWS]`."""
    keys = jax.random.split(jax.random.key(0), DRAWS)
    state, action = jnp.indices((3, 2))
    many = jax.vmap(mdp.step, (0, None, None, None))
    return jax.vmap(jax.vmap(lambda s, a: many(keys, s, a, mdp.params)))(state, action)


def frequencies(successors):
    return np.eye(3)[np.asarray(successors)].mean(2)


def dense():
    return steps(jaxmdp.tabular(LAWS, REWARDS))


def sparse():
    order = np.broadcast_to([2, 0, 1], LAWS.shape)
    return steps(jaxmdp.tabular(LAWS[..., [2, 0, 1]], REWARDS, successors=order))


def flat():
    used = LAWS > 0
    columns = np.nonzero(used)[2]
    return steps(
        jaxmdp.tabular(LAWS[used], REWARDS, successors=columns, counts=used.sum(2))
    )


def traced():
    return jax.jit(lambda laws: steps(jaxmdp.tabular(laws, REWARDS)))(LAWS)


def constant_inside_jit():
    return jax.jit(dense)()


@pytest.mark.parametrize("layout", [dense, sparse, flat, traced, constant_inside_jit])
def test_every_layout_draws_from_the_table(layout):
    successors, rewards = layout()
    np.testing.assert_allclose(frequencies(successors), LAWS, atol=TOLERANCE)
    assert not frequencies(successors)[LAWS == 0].any()
    assert (np.asarray(rewards) == REWARDS[..., None]).all()


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_entering_a_terminal_state_pays_and_restarts_in_the_same_step(wrap):
    start, terminal = np.array([0.25, 0.75, 0]), np.array([False, False, True])
    rewards = np.broadcast_to([0.0, 0.0, 7.0], LAWS.shape)

    def draw(laws):
        return steps(jaxmdp.tabular(laws, rewards, start=start, terminal=terminal))

    successors, paid, ended = (np.asarray(x)[:2] for x in wrap(draw)(LAWS))
    expected = LAWS[:2] * ~terminal + LAWS[:2, :, 2:] * start
    np.testing.assert_allclose(frequencies(successors), expected, atol=TOLERANCE)
    np.testing.assert_allclose(ended.mean(2), LAWS[:2, :, 2], atol=TOLERANCE)
    assert (paid == 7 * ended).all()


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_unreachable_states_and_masked_rows_do_not_count(wrap):
    laws = changed(changed(LAWS, np.s_[:, 0], np.nan), (1, 1), [0.5, 0.5, 0])

    def summary(laws):
        mdp = jaxmdp.tabular(laws, REWARDS, action_mask=[[False, True]] * 3)
        return mdp.state_mask, mdp.reward_range, mdp.params.status

    reachable, reward_range, status = wrap(summary)(laws)
    assert reachable.tolist() == [True, True, False]
    assert reward_range == (1, 3)
    assert status == Status.OK


FAULTS = {
    "state 1, action 0 sums to 0.9, not 1": {
        "probabilities": changed(LAWS, (1, 0, 0), 0)
    },
    "state 2, action 1 has a probability of NaN": {
        "probabilities": changed(LAWS, (2, 1, 0), np.nan)
    },
    "negative probability, -0.5": {
        "probabilities": changed(LAWS, (0, 0), [-0.5, 1, 0.5])
    },
    "mark a missing action": {"probabilities": changed(LAWS, (0, 1), 0)},
    "state 1, action 1 has a reward of inf": {
        "rewards": changed(REWARDS, (1, 1), np.inf)
    },
    "successor 3, which is not a state": {
        "successors": np.broadcast_to([0, 1, 3], LAWS.shape)
    },
    "successor -1, which is not a state": {
        "successors": np.broadcast_to([0, -1, 2], LAWS.shape)
    },
    "leaves state 2 with no action": {
        "action_mask": changed(np.ones((3, 2), bool), 2, False)
    },
    "start is 3, but states run from 0 to 2": {"start": 3},
    "start is -1": {"start": -1},
    "its sum 0.5": {"start": np.array([0.25, 0.25, 0])},
    "cannot start in state 0": {"terminal": np.array([True, False, False])},
}
SOUND = {
    "probabilities": LAWS,
    "rewards": REWARDS,
    "successors": np.broadcast_to([0, 1, 2], LAWS.shape),
    "action_mask": np.ones((3, 2), bool),
    "start": 0,
    "terminal": np.zeros(3, bool),
}


@jax.jit
def traced_status(arrays):
    return jaxmdp.tabular(**arrays).params.status


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_on_the_host_and_is_a_status_under_jit(message):
    with pytest.raises(ValueError, match=message):
        jaxmdp.tabular(**SOUND | FAULTS[message])
    assert traced_status(SOUND | FAULTS[message]) == Status.INVALID_MODEL
    assert traced_status(SOUND) == Status.OK


MISUSES = {
    "swap its first two axes": {"probabilities": LAWS.swapaxes(0, 1)},
    "for a plain chain": {"probabilities": LAWS[:, 0]},
    "looks transposed": {"probabilities": LAWS.T},
    "the table is empty": {"probabilities": np.zeros((3, 0, 3))},
    "not a rectangular array": {"probabilities": [[[1.0]], [[0.5, 0.5]]]},
    "must hold real numbers": {"rewards": REWARDS.astype(str)},
    r"rewards has shape \(2, 3\)": {"rewards": REWARDS.T},
    "successors must be an integer array": {"successors": LAWS},
    "terminal must hold true or false": {"terminal": [0, 1, 2]},
    "3 different names": {"state_names": "aab"},
    "rate must be positive": {"rate": 0},
    r"state 0 \('a'\), action 0 \('x'\)": {
        "probabilities": LAWS / 2,
        "state_names": "abc",
        "action_names": "xy",
    },
}


@pytest.mark.parametrize("message", MISUSES)
def test_a_misuse_is_named(message):
    with pytest.raises(ValueError, match=message):
        jaxmdp.tabular(**{"probabilities": LAWS, "rewards": REWARDS} | MISUSES[message])


def test_rounded_rows_are_rescaled_with_a_warning_at_the_caller():
    with pytest.warns(UserWarning, match="rescaled 1 rounded row") as caught:
        mdp = jaxmdp.tabular(changed(LAWS, (0, 0), 0.333), REWARDS)
    assert caught[0].filename == __file__
    np.testing.assert_allclose(mdp.transitions.probabilities[:3], 1 / 3, rtol=1e-15)


def test_float32_rows_pass_in_silence_and_the_input_is_left_alone():
    laws = LAWS.astype(np.float32)
    table = jaxmdp.tabular(laws, REWARDS).transitions
    np.testing.assert_allclose(np.bincount(table.rows(), table.probabilities), 1, 1e-15)
    assert (laws == LAWS.astype(np.float32)).all()
