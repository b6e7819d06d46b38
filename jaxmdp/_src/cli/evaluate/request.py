"""What `evaluate` and `select` were asked to do."""

import dataclasses
from pathlib import Path
from typing import Any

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
    discount: float | None
    max_episode_steps: int | None
    states: bool
    save_policy: Path | None
    as_json: bool
    output: Path | None
    plot: Path | None
    max_copies: int | None
    max_depth: int | None
    checkpoint: Path | None
    cache: Path | None
    all_policies: bool = False

    @property
    def horizon(self) -> dict[str, Any]:
        """Whichever of `discount` and `max_episode_steps` were given."""
        both = {"discount": self.discount, "max_episode_steps": self.max_episode_steps}
        return {name: value for name, value in both.items() if value is not None}

    def check_files(self) -> None:
        """Raises now if a result could not be saved later."""
        outputs.check_suffix("--output", self.output, (".csv", ".json"))
        # Only CSV holds the actions by step that are best under a time limit.
        forms = (".csv",) if self.max_episode_steps else (".csv", ".json", ".npy")
        outputs.check_suffix("--save-policy", self.save_policy, forms)
        if self.plot is not None:
            figures.check_path(self.plot)
        outputs.check_targets(
            {
                "--cache": self.cache,
                "--checkpoint": self.checkpoint,
                "--output": self.output,
                "--plot": self.plot,
                "--save-policy": self.save_policy,
            },
            outputs.input_files([self.model, *(self.policies or ())], self.settings),
        )
