"""What `evaluate` and `select` were asked to do."""

import dataclasses
from pathlib import Path

from jaxmdp._src.cli import outputs
from jaxmdp._src.cli.options import MethodName, ObjectiveName
from jaxmdp._src.plot import figures


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The commands' own parameters, as `options.py` describes them."""

    selecting: bool
    model: str
    policies: list[str] | None
    method: MethodName
    epsilon: float | None
    delta: float
    seed: int
    settings: list[str] | None
    objective: ObjectiveName | None
    minimize: bool
    restart: bool
    as_json: bool
    output: Path | None
    plot: Path | None
    max_copies: int | None
    max_depth: int | None
    checkpoint: Path | None
    cache: Path | None
    all_policies: bool = False

    def check_files(self) -> None:
        """Raises now if a result could not be saved later."""
        outputs.check_suffix("--output", self.output, (".csv", ".json"))
        if self.plot is not None:
            figures.check_path(self.plot)
        outputs.check_targets(
            {
                "--cache": self.cache,
                "--checkpoint": self.checkpoint,
                "--output": self.output,
                "--plot": self.plot,
            },
            outputs.input_files([self.model, *(self.policies or ())], self.settings),
        )
