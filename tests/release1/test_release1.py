"""What release 1 computed and stored. Never write `stored` again with a later one."""

import json
import shutil

import numpy as np
import pytest

from jaxmdp._src.cli.main import main
from tests.release1 import programs
from tests.release1.programs import STORED


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text("utf-8"))


def assert_keeps(found, released, *, rtol, path=""):
    """Every released key is there, with its value. An infinite `rtol` checks types."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert_keeps(found[key], value, rtol=rtol, path=f"{path}.{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), path
        for index, pair in enumerate(zip(found, released, strict=True)):
            assert_keeps(*pair, rtol=rtol, path=f"{path}[{index}]")
    elif isinstance(released, float):
        assert isinstance(found, float), path
        if rtol < np.inf:
            assert found == pytest.approx(released, rel=rtol, abs=rtol), path
    else:
        assert found == released, path


@pytest.mark.parametrize("name", stored("samples"))
def test_samples_keep_their_bits(name):
    found = programs.as_lists(programs.samples(name))
    assert_keeps(found, stored("samples")[name], rtol=0)


@pytest.mark.parametrize("name", stored("differences"))
def test_differences_keep_their_values(name):
    found = programs.as_lists(programs.differences(name))
    assert_keeps(found, stored("differences")[name], rtol=1e-5)


@pytest.mark.parametrize("name", stored("runs"))
def test_a_half_finished_checkpoint_resumes_to_the_same_figures(name, tmp_path):
    path, seen = shutil.copy(STORED / f"{name}.npz", tmp_path), []
    resumed = programs.run(name, checkpoint=path, on_progress=seen.append)
    assert 64 <= seen[0].num_copies.max() < seen[-1].num_copies.max()
    assert_keeps(programs.as_lists(resumed), stored("runs")[name], rtol=1e-12)


@pytest.mark.parametrize("name", stored("runs"))
def test_a_fresh_run_gives_the_same_figures(name):
    found = programs.as_lists(programs.run(name, sampler="cftp"))
    assert_keeps(found, stored("runs")[name], rtol=1e-12)


@pytest.mark.parametrize("name", stored("commands"))
def test_the_json_keeps_its_keys_and_values(name, capsys):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*programs.COMMANDS[name].split(), "--json"])
    found, released = json.loads(capsys.readouterr().out), stored("commands")[name]
    if name == "models":
        del found["models"][len(released["models"]) :]
    # An optimiser may improve, and then takes another path to its answer.
    optimised = name in ("imitate", "search")
    released.pop("num_rounds", None)
    assert_keeps(found, released, rtol=np.inf if optimised else 1e-6)
