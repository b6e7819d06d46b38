import dataclasses
import json
from pathlib import Path

import pytest

from jaxmdp._src.cli.main import main

# From "start", "safe" ends the episode with 1, "slow" ends it a step later with 1.5,
# and "stall" stays for ever and is paid 2 a step.
EPISODES = """\
state,action,next_state,probability,reward
start,safe,end,1,1
start,slow,detour,1,0
start,stall,start,1,2
detour,slow,end,1,1.5
end,safe,end,1,0
"""


@dataclasses.dataclass
class Ending:
    code: int
    out: str
    err: str

    @property
    def document(self):
        return json.loads(self.out)

    @property
    def policies(self):
        return {entry["name"]: entry for entry in self.document["policies"]}

    @property
    def prose(self):
        """The output without its line breaks and alignment."""
        return " ".join(self.out.split())


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, code=0):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *map(str, more)])
        result = Ending(ending.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run


@pytest.fixture
def refusal(run):
    """Runs a command that must print nothing but one message, which it returns."""

    def refusal(line, *more):
        result = run(line, *more, code=2)
        assert result.out == ""
        lines = [text for text in result.err.splitlines() if text[:5] != "note:"]
        assert len(lines) == 1
        assert lines[0].startswith("error: ")
        return lines[0]

    return refusal


@pytest.fixture
def machine(tmp_path):
    """A user's files, in the folder where commands run."""
    for name in ("machine.py", "systems.py"):
        (tmp_path / name).write_text(Path(__file__).with_name(name).read_text())


@pytest.fixture
def episodes(run):
    """The arguments for a model with episodes, and three policies."""
    Path("episodes.csv").write_text(EPISODES)
    for action in ("safe", "slow", "stall"):
        rows = f"state,action\nstart,{action}\ndetour,slow\nend,safe\n"
        Path(f"{action}.csv").write_text(rows)
    return (
        "episodes.csv --restart --policy safe.csv --policy stall.csv --policy slow.csv"
    )
