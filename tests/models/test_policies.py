import jax
import numpy as np
import pytest

import jaxmdp
from jaxmdp import Status
from jaxmdp._src.models import policies

MDP = jaxmdp.tabular(
    np.full((3, 2, 3), 1 / 3),
    np.zeros(3),
    action_mask=[[True, True], [True, False], [True, True]],
    terminal=[False, False, True],
    state_names=["idle", "busy", "done"],
    action_names=["wait", "work"],
)
traced_status = jax.jit(lambda policy: policies.policy_status(MDP, policy[None])[0])


def mixed(busy):
    return [[0.5, 0.5], busy, [1.0, 0.0]]


@pytest.mark.parametrize(
    ("policy", "message", "status"),
    [
        ([2, 0, 0], "takes action 2 in state 0 .'idle'.", Status.INVALID_POLICY),
        ([0, -1, 0], "takes action -1 in state 1", Status.INVALID_POLICY),
        ([0, 1, 0], "'work'. in state 1 .* masked", Status.MASKED_ACTION),
        (mixed([0.9, 0.1]), "'work'. in state 1 .* masked", Status.MASKED_ACTION),
        (mixed([0.9, 0.0]), "sum to 0.9, not 1", Status.INVALID_POLICY),
        (mixed([np.nan, 0.0]), "a NaN probability", Status.INVALID_POLICY),
        (mixed([1.5, -0.5]), "a negative probability", Status.INVALID_POLICY),
    ],
)
def test_a_fault_is_named_on_the_host_and_is_a_status_under_jit(
    policy, message, status
):
    with pytest.raises(ValueError, match=f"the policy .*{message}"):
        policies.check_policies(MDP, policy)
    assert traced_status(np.array(policy)) == status


def test_the_faulty_member_of_a_batch_is_named():
    with pytest.raises(ValueError, match="policy 1 takes action 4294967296"):
        policies.check_policies(MDP, [[0, 0, 0], [2**32, 0, 0]])


@pytest.mark.parametrize(
    "policy", [[0, 0], [0.0, 0.0, 0.0], np.zeros((0, 3), int), ["a", "b", "c"]]
)
def test_a_wrong_shape_or_type_is_refused_with_the_right_ones(policy):
    with pytest.raises(ValueError, match=r"must be integer actions of shape \(3,\)"):
        policies.check_policies(MDP, policy)


def test_what_a_policy_says_in_a_terminal_state_is_ignored():
    batch, batched = policies.check_policies(MDP, [1, 0, -7])
    assert (batch.tolist(), batched) == ([[1, 0, 0]], False)
    assert traced_status(np.array([1, 0, -7])) == Status.OK


def test_built_in_policies_keep_to_the_allowed_actions():
    assert policies.uniform_policy(MDP)[:2].tolist() == [[0.5, 0.5], [1, 0]]
    drawn = policies.random_policies(np.random.default_rng(0), MDP, 1600)
    assert not drawn[:, 1].any()
    assert abs(drawn[:, 0].mean() - 0.5) < 4 * 0.5 / 40
