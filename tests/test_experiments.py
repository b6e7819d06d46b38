import importlib
from pathlib import Path

import numpy as np
import pytest

from experiments import two_state

FOLDER = Path(two_state.__file__).parent
# The last only calls the others.
NAMES = sorted(
    {
        path.stem
        for path in FOLDER.glob("*.py")
        if "def main(" in path.read_text("utf-8")
    }
    - {"benchmarks"}
)
PEERS = {"bench_exact": ("quantecon", "stormpy"), "bench_search": ("evosax",)}


@pytest.mark.parametrize("name", NAMES)
def test_quick_mode(name, tmp_path, capsys):
    for peer in PEERS.get(name, ()):
        pytest.importorskip(peer)
    experiment = importlib.import_module(f"experiments.{name}")
    experiment.main(["--quick", "--folder", str(tmp_path)])
    assert "|---|" in capsys.readouterr().out
    if not name.startswith("bench_"):
        assert list(tmp_path.glob("*.png"))


def test_burn_ins_level_off_while_the_error_of_cftp_keeps_falling():
    repeats = 50
    errors = two_state.squared_errors(repeats, budget=30_000)
    for name, bias in (("burn-in 2", 1 / 6), ("burn-in 4", 1 / 24)):
        mse = errors[name][1]
        variance = 0.25 / len(mse)
        error = 2 * bias * np.sqrt(variance / repeats)
        assert abs(mse[-1] - variance - bias**2) <= 4 * error
    mse = errors["CFTP"][1]
    for count in (75, 750, 7500):
        expected = 2 / 9 / count
        assert abs(mse[count - 1] - expected) <= 4 * expected * np.sqrt(2 / repeats)
    assert mse[-1] < 1 / 576 / 20
