import math

import jax
import numpy as np
import pytest

import jaxmdp
from jaxmdp import Status
from jaxmdp.apprenticeship import estimate_features, logged_features
from tests.apprenticeship import models
from tests.apprenticeship.models import KEY

SWAP = np.array([[[0.5, 0.5]] * 2, [[1.0, 0.0]] * 2])


def test_unfinished_copies_widen_the_error_and_are_not_dropped():
    mdp, policy = jaxmdp.tabular(SWAP, np.zeros(2)), np.array([[0.25, 0.75]] * 2)
    features = np.array([[[0, 1], [0, 0]], [[1, 1], [1, 0]]])
    truth = models.long_run_features(SWAP, features, policy)

    @jax.jit
    def estimate(depth):
        options = {"num_copies": 9000, "max_depth": depth}
        return estimate_features(KEY, mdp, features, policy, **options)

    full, cut = estimate(1000), estimate(1)
    assert (full.status, cut.status) == (Status.OK, Status.DEPTH_EXCEEDED)
    assert full.error == pytest.approx(math.sqrt(math.log(80) / 18_000))
    assert abs(full.mean - truth).max() < full.error
    assert full.error < abs(cut.mean - truth).max() < cut.error


def test_logs_count_steps_for_the_mean_and_runs_for_the_error():
    mdp = jaxmdp.tabular(SWAP, np.zeros(2))
    features = np.array([[[0], [0.5]], [[1], [1]]])
    found = logged_features(mdp, features, [[0, 1, 0]] * 50, [[0, 0, 1]] * 50)
    assert found.mean.tolist() == [0.5]
    assert found.error == pytest.approx(math.sqrt(math.log(40) / 100))
    assert logged_features(mdp, np.eye(2), [[0, 1] * 5000]).error == 1


def test_a_terminal_state_takes_no_step():
    mdp = jaxmdp.tabular(SWAP, np.zeros(2), terminal=[False, True])
    found = logged_features(mdp, [[1], [0]], [[0, 0, 1]], [[0, 0]])
    assert found.mean.tolist() == [1]


@pytest.mark.parametrize(
    ("states", "actions", "message"),
    [
        ([0, 1], None, "a list of runs"),
        ([[0, 3]], None, "run 0 has state 3, but states run from 0 to 2"),
        ([[0], [2]], None, "run 1 visits state 2, which the model cannot reach"),
        ([[]], None, "no steps"),
        ([[0, 1]], [[0]], "2 states, but actions of shape"),
        ([[0, 1]], [[0, 1]], "takes action 1 in state 1, where it is masked"),
        ([[0]], [[0], [0]], "1 runs of states, but 2 of actions"),
    ],
)
def test_bad_logs_are_named(states, actions, message):
    table = np.eye(3)[[[0, 1], [0, 0], [0, 0]]]
    mask = [[True, True], [True, False], [True, True]]
    mdp = jaxmdp.tabular(table, np.zeros(3), action_mask=mask)
    with pytest.raises(ValueError, match=message):
        logged_features(mdp, np.eye(3), states, actions)
