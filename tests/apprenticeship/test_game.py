import numpy as np
import pytest

import jaxmdp
from jaxmdp import Status
from jaxmdp._src.apprenticeship.program import weakly_communicating
from jaxmdp.apprenticeship import solve_game
from tests.apprenticeship import models


def as_mdp(table):
    return jaxmdp.tabular(table, np.zeros(len(table)))


@pytest.mark.parametrize("seed", range(20))
def test_the_value_matches_enumeration_on_awkward_models(seed):
    arguments, table = models.awkward_model(seed)
    rng, start = np.random.default_rng(seed), arguments["start"]
    features, expert = rng.random((4, 3, 3)), rng.random(3) / 4 + 0.3
    found = solve_game(jaxmdp.tabular(**arguments), features, expert)
    mask = arguments["action_mask"]
    value = models.value_by_enumeration(table, features, expert, start, mask)
    assert found.value == pytest.approx(value, abs=1e-7)
    own = models.long_run_features(table, features, found.policy, start)
    np.testing.assert_allclose(found.policy_features, own, atol=1e-9)
    assert (found.status == Status.OK) == ((own - expert).min() > value - 1e-3)


def test_the_hub_has_its_closed_form():
    table, features = models.hub()
    found = solve_game(as_mdp(table), features, [0, 0])
    assert found.value == pytest.approx(20 / 61)
    np.testing.assert_allclose(found.policy[0], [0, 20 / 21, 1 / 21], atol=1e-9)
    np.testing.assert_allclose(found.weights, [40 / 61, 21 / 61])


def test_a_class_that_is_reached_by_chance_cannot_be_chosen():
    table = np.array([[[0, 0.25, 0.75]], [[0, 1, 0]], [[0, 0, 1]]])
    assert solve_game(as_mdp(table), [[0], [1], [0]], [0]).value == pytest.approx(0.25)


def test_states_that_are_seldom_left_keep_their_odds():
    table = np.array([[[1 - 1e-12, 1e-12]], [[3e-12, 1 - 3e-12]]])
    assert solve_game(as_mdp(table), [[1], [0]], [0]).value == pytest.approx(0.75)


def test_a_value_that_the_solver_cannot_see_is_refused():
    table = np.kron(np.eye(2), np.full((2, 2), 0.5))
    table[0, 2], table[2, 0] = 1e-12, 3e-12
    with pytest.raises(ValueError, match="use mwal"):
        solve_game(as_mdp(table[:, None]), [[1], [1], [0], [0]], [0])


def test_a_policy_that_depends_on_its_start_is_flagged_and_exploration_mends_it():
    table = np.array([[[1, 0], [0.9, 0.1]], [[0, 1], [0.99, 0.01]]])
    features = np.array([[[1, 0], [0, 0]], [[0, 1], [0, 0]]])
    plain = solve_game(as_mdp(table), features, [0.5, 0.5])
    assert (plain.value, plain.status) == (pytest.approx(0), Status.MULTICHAIN)
    mended = solve_game(as_mdp(table), features, [0.5, 0.5], exploration=0.01)
    assert mended.status == Status.OK
    assert models.advantage(table, features, mended.policy, 0.5) > -0.01


@pytest.mark.parametrize(
    ("features", "expert", "message"),
    [
        ([[-2], [6]], [0], r"feature 0 is -2 in state 0.*\(x \+ 2\) / 8"),
        ([[0], [np.nan]], [0], "must be finite"),
        ([0, 1], [0], r"must be \(2, F\) or \(2, 2, F\)"),
        ([[0], [1]], [0, 0], r"must be \(1,\)"),
        ([[0], [1]], [7], r"expert_features must lie in \[0, 1\]"),
    ],
)
def test_bad_input_is_named(features, expert, message):
    with pytest.raises(ValueError, match=message):
        solve_game(as_mdp(models.stay_or_switch()), features, expert)


@pytest.mark.parametrize(
    ("successors", "expected"),
    [
        ([[1, 1], [2, 1], [1, 2]], True),
        ([[1, 0], [2, 1], [1, 2]], False),
        ([[1, 2], [1, 1], [2, 2]], False),
        ([[1, 1], [0, 0], [2, 2]], True),
    ],
)
def test_weak_communication_allows_states_that_no_policy_keeps(successors, expected):
    assert weakly_communicating(as_mdp(np.eye(3)[successors])) == expected
