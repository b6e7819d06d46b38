"""The file that holds a search's result."""

from pathlib import Path

import chex
import jax
import numpy as np
import pytest

from jaxmdp import search

STORED = Path(__file__).parent / "stored" / "gates_v1.npz"


def made_up(distribution, constraints):
    rng = np.random.default_rng(0)

    def figures(*shape):
        return rng.random(shape, "f4")

    def violations(*shape):
        return None if constraints is None else figures(*shape, *constraints)

    history = search.History(
        distribution=jax.tree.map(lambda x: np.stack([x, 2 * x, 3 * x]), distribution),
        objective=figures(3),
        violation_objective=violations(3),
        mean_cost=figures(3),
        violation_rate=violations(3),
    )
    return search.SearchResult(
        distribution=distribution,
        history=history,
        bound=figures(),
        violation_bound=violations(),
        mean_cost=figures(),
        violation_rate=violations(),
        delta=np.float32(0.01),
        status=np.int32(0),
    )


MATRIX = np.arange(6, dtype="f4").reshape(2, 3)
TREE = {"w": MATRIX, "b": (np.float32(7),)}
FULL = made_up(search.FullGaussian(TREE, np.tri(7, dtype="f4")), (2,))


@pytest.mark.parametrize(
    ("result", "like"),
    [(made_up(search.Gaussian(MATRIX, -MATRIX), None), None), (FULL, TREE)],
)
def test_a_result_comes_back_as_it_was(tmp_path, result, like):
    search.save_result(tmp_path / "result.npz", result)
    chex.assert_trees_all_equal(
        search.load_result(tmp_path / "result.npz", like), result
    )


def test_parameters_are_never_read_into_another_structure(tmp_path):
    search.save_result(path := tmp_path / "result.npz", FULL)
    with pytest.raises(ValueError, match=r"x\['w'\] of shape \(2, 3\); pass like"):
        search.load_result(path)
    with pytest.raises(ValueError, match="were expected"):
        search.load_result(path, TREE | {"w": MATRIX.T})


def test_a_sweep_is_refused_and_the_old_file_kept(tmp_path):
    (path := tmp_path / "result.npz").write_bytes(b"old")
    with pytest.raises(ValueError, match="save one at a time"):
        search.save_result(path, jax.tree.map(lambda x: np.stack([x, x]), FULL))
    assert path.read_bytes() == b"old"


def test_a_file_of_version_1_still_loads():
    # From `jaxmdp search gates --iterations 20 --output gates_v1.npz`.
    found, task = search.load_result(STORED), search.make_task("gates")
    assert found.history.distribution.mean.shape == (20, 5)
    assert found.violation_bound is None
    np.testing.assert_allclose(
        found.distribution.mean, task.params["centres"], atol=0.1
    )
    truth = task.truth(found.distribution, task.params)
    assert truth < found.bound < truth + 0.005


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade jaxmdp"),
        ({"kind": "checkpoint"}, "is not a search result"),
        ({"bound": None}, "no array 'bound'"),
    ],
)
def test_other_files_are_refused(tmp_path, change, message):
    with np.load(STORED) as stored:
        arrays = {k: v for k, v in (dict(stored) | change).items() if v is not None}
    np.savez(path := tmp_path / "other.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        search.load_result(path)
