"""The built-in problems' tables against published figures and closed forms."""

import numpy as np
import pytest

from jaxmdp import exact, zoo


@pytest.mark.parametrize(
    ("name", "options", "optimum", "tolerance"),
    [
        ("two-state", {}, 2 / 3, 1e-12),
        ("access-control", {}, 2.747642, 5e-7),
        ("inventory", {}, 2.215143, 5e-7),  # Hendrix and others give 2.22.
        ("inventory", {"shelf_life": 3}, 2.40, 5e-3),
        ("queue", {}, -5.047350333, 5e-10),
        ("riverswim", {}, 0.428622, 5e-7),
    ],
)
def test_optimal_gains(name, options, optimum, tolerance):
    table = zoo.make(name, **options).table()
    assert exact.solve(table).gain == pytest.approx(optimum, abs=tolerance)


def gains(problem):
    found = exact.evaluate(problem.table(), problem.policies).gain
    return dict(zip(problem.policy_names, found, strict=True))


def test_named_policies_of_access_control():
    found = gains(zoo.make("access-control"))
    assert found["accept-all"] == pytest.approx(2.181413, abs=5e-7)
    assert found["reserve-3"] == pytest.approx(2.747642, abs=5e-7)


def test_a_queue_at_one_speed_has_a_geometric_length():
    found, length = gains(zoo.make("queue")), np.arange(50)
    for name, service, cost in ("slow", 0.25, 0), ("medium", 0.4, 2), ("fast", 0.55, 6):
        mean = np.average(length, weights=(0.35 / service) ** length)
        assert found[name] == pytest.approx(-mean - cost)


def test_a_random_walk_on_the_grid_spends_equal_time_in_each_region():
    problem = zoo.make("gridworld", size=6, regions=9)
    law = exact.evaluate(problem.table(), problem.policies[-1]).stationary
    assert law @ problem.features == pytest.approx(np.full(9, 1 / 9))


def test_a_roomy_line_of_queues_has_its_product_form():
    problem = zoo.make("queue-line", queues=2, capacity=24, arrival=0.3)
    table = problem.table()
    following = np.arange(4)[:, None].repeat(table.num_states, 1)
    expected = -(0.3 / (problem.policies - 0.3)).sum(1)
    assert exact.evaluate(table, following).gain == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("maze", {}, "no built-in problem 'maze'"),
        ("queue", {"servers": 2}, "no option 'servers'"),
        ("queue", {"states": True}, "whole number"),
        ("queue", {"arrival": float("nan")}, "from 0 to 0.45"),
        ("gridworld", {"regions": 5}, "such as 4 or 9"),
        ("garnet", {"states": 10**7}, "the limit is"),
    ],
)
def test_bad_options(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        zoo.make(name, **options)


def test_a_table_that_is_too_large_is_refused_but_its_simulator_exists():
    problem = zoo.make("inventory", shelf_life=4)
    assert problem.mdp.num_states == 194_481
    with pytest.raises(ValueError, match="the limit is"):
        problem.table()
