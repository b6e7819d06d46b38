"""A stored sample matrix, for simulators that are plain Python and costly."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from jaxmdp._src.base import archives
from jaxmdp._src.base.files import PathLike
from jaxmdp._src.chains import checks
from jaxmdp._src.evaluation import driver
from jaxmdp._src.evaluation.devices import Observations, in_blocks, observed
from jaxmdp._src.evaluation.model_source import check_range, log_deterministic_policies
from jaxmdp._src.evaluation.results import Evaluation, Selection
from jaxmdp._src.evaluation.tally import Channels, Indices, Tally
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.policies import acting_states, check_policies
from jaxmdp._src.samplers.stored import kernel
from jaxmdp._src.samplers.stored.entries import Entries, Simulate
from jaxmdp._src.stats.intervals import rounding_slack

_KIND = "sample matrix"
_VERSION = 1


class SampleMatrix:
    """The sample matrix D, drawn entry by entry as policies need it, and kept. Eager.

    The simulator is never called twice for one entry, so each policy costs less than
    the last. An exception in it, or an interrupt, loses nothing already drawn.

    Args:
        simulate: `simulate(rng, state, action)` gives `(next_state, reward)`. It is
            called in your own thread, with a `numpy.random.Generator` and two ints.
        num_states: S.
        num_actions: A.
        reward_range: `(low, high)`, holding every reward.
        seed: Fixes D.
        horizon: How many steps of reward each copy averages. The default, 4 S and at
            least 16, costs about as much as the exact sample before it.
        laziness: As in `sample`.
        action_mask: As in `MDP`.
        state_mask: As in `MDP`.

    Attributes:
        mdp: The sizes, range and masks, as an `MDP` that cannot be stepped.

    Example:
        >>> import jaxmdp
        >>> def simulate(rng, state, action):
        ...     return rng.integers(2), float(state == action)
        >>> matrix = jaxmdp.SampleMatrix(
        ...     simulate, num_states=2, num_actions=2, reward_range=(0, 1)
        ... )
        >>> first = matrix.evaluate([0, 0], epsilon=0.1)
        >>> calls = matrix.num_calls
        >>> matrix.evaluate([0, 0], epsilon=0.1).gain == first.gain
        np.True_
        >>> matrix.num_calls == calls
        True
    """

    def __init__(
        self,
        simulate: Simulate,
        *,
        num_states: int,
        num_actions: int,
        reward_range: tuple[float, float],
        seed: int = 0,
        horizon: int | None = None,
        laziness: float = checks.DEFAULT_LAZINESS,
        action_mask: ArrayLike | None = None,
        state_mask: ArrayLike | None = None,
    ) -> None:
        if not callable(simulate):
            raise ValueError(f"simulate must be a function, not {simulate!r}")
        if np.shape(reward_range) != (2,):
            raise ValueError("reward_range must be a pair of numbers (low, high)")
        masks: dict[str, Any] = {
            name: None if mask is None else np.array(mask, bool)
            for name, mask in (("action_mask", action_mask), ("state_mask", state_mask))
        }
        sizes: dict[str, Any] = {
            "num_states": checks.check_count("num_states", num_states),
            "num_actions": checks.check_count("num_actions", num_actions),
            "reward_range": tuple(map(float, reward_range)),
        }
        self.mdp: MDP = checks.check_model(MDP(_no_step, **sizes, **masks))
        checks.check_count("num_states * num_actions", num_states * num_actions)
        check_range(self.mdp)
        horizon = max(16, 4 * num_states) if horizon is None else horizon
        self._settings: dict[str, Any] = {
            **sizes,
            **{name: None if m is None else m.tolist() for name, m in masks.items()},
            "seed": checks.check_count("seed", seed, least=0, most=2**64 - 1),
            "horizon": checks.check_count("horizon", horizon, most=checks.MAX_STEPS),
            "laziness": checks.check_laziness(laziness),
        }
        self._entries = Entries(simulate, self.mdp, self._settings["seed"])

    @property
    def num_calls(self) -> int:
        """How many answers the simulator has given, loaded ones included."""
        return len(self._entries)

    def evaluate(
        self,
        policies: Any,
        *,
        epsilon: float,
        delta: float = 0.05,
        max_depth: int | None = None,
        max_copies: int | None = None,
        on_progress: Callable[[Evaluation], object] | None = None,
        all_policies: bool = False,
        policy_names: Sequence[str] | None = None,
    ) -> Evaluation:
        """As `jaxmdp.evaluate`, on this D.

        The intervals hold only for policies that were chosen before any result from
        this matrix was seen, unless `all_policies` is set: they then hold for every
        deterministic policy at once, over all such calls with this `delta`.

        `max_depth` defaults to 64 S and at least 4,096, since a policy that cannot
        coalesce spends real calls. Raising it later wastes none.
        """
        settings = driver.Settings(
            epsilon=epsilon,
            delta=delta,
            max_depth=self._depth(max_depth),
            max_copies=max_copies,
            on_progress=on_progress,
            policy_names=policy_names,
            all_policies=all_policies,
        )
        return driver.run_evaluation(self._source(policies, settings), settings)

    def select_best(
        self,
        policies: Any,
        *,
        epsilon: float,
        delta: float = 0.05,
        max_depth: int | None = None,
        max_copies: int | None = None,
        on_progress: Callable[[Evaluation], object] | None = None,
        minimize: bool = False,
        policy_names: Sequence[str] | None = None,
    ) -> Selection:
        """As `jaxmdp.select_best`, for policies chosen before any result was seen."""
        settings = driver.Settings(
            epsilon=epsilon,
            delta=delta,
            max_depth=self._depth(max_depth),
            max_copies=max_copies,
            on_progress=on_progress,
            policy_names=policy_names,
        )
        source = self._source(policies, settings)
        return driver.run_selection(source, settings, minimize)

    def save(self, path: PathLike, *, label: str = "") -> None:
        """Writes the settings and every entry, atomically.

        Nothing can tell whether two simulators are the same, so give a `label` that
        changes when yours does, such as its version and parameters.
        """
        header = {"settings": json.dumps(self._settings), "label": label}
        archives.write(path, _KIND, _VERSION, header | self._entries.arrays())

    @classmethod
    def load(cls, path: PathLike, simulate: Simulate) -> Self:
        """A saved matrix, with the simulator that it was drawn from."""
        saved = archives.read(path, _KIND, _VERSION)
        matrix = cls(simulate, **json.loads(str(saved["settings"])))
        matrix._entries.extend(saved)
        return matrix

    def resume(self, path: PathLike, *, label: str = "") -> None:
        """Takes in a saved matrix, which must have this one's settings and `label`."""
        saved = archives.read(path, _KIND, _VERSION)
        theirs = json.loads(str(saved["settings"])) | {"label": str(saved["label"])}
        ours = json.loads(json.dumps(self._settings)) | {"label": label}
        for name, value in ours.items():
            if theirs.get(name) != value:
                values = f" ({theirs.get(name)!r}, not {value!r})"
                raise ValueError(
                    f"{path} was drawn with another {name}"
                    f"{'' if name.endswith('mask') else values}; give another file"
                )
        self._entries.extend(saved)

    def _depth(self, max_depth: int | None) -> int:
        usual = min(max(2**12, 64 * self.mdp.num_states), checks.MAX_STEPS)
        return usual if max_depth is None else max_depth

    def _source(self, policies: Any, settings: driver.Settings) -> "_Source":
        batch, batched = check_policies(self.mdp, policies)
        low, high = np.asarray(self.mdp.reward_range)
        # The device sees rewards mapped into [0, 1], in float32.
        slack = (high - low) * float(rounding_slack(jnp.float32(0), jnp.float32(1)))
        return _Source(
            mdp=self.mdp,
            entries=self._entries,
            batch=batch,
            batched=batched,
            num_policies=len(batch),
            channels=Channels.of(low, high, slack, (), episodic=False),
            seed=np.random.SeedSequence(self._settings["seed"]).generate_state(2),
            horizon=self._settings["horizon"],
            laziness=self._settings["laziness"],
            max_depth=settings.max_depth,
        )


def _no_step(*_: Any) -> NoReturn:
    raise ValueError("a SampleMatrix's simulator is plain Python; use its own methods")


@dataclasses.dataclass(kw_only=True)
class _Source:
    """Implements the driver's `Source`. It has no pilot, which would waste calls."""

    mdp: MDP
    entries: Entries
    batch: NDArray[Any]
    batched: bool
    num_policies: int
    channels: Channels
    seed: NDArray[Any]
    horizon: int
    laziness: float
    max_depth: int
    first_round: int = 4

    def log_class_size(self) -> float:
        return log_deterministic_policies(self.mdp, self.batch)

    def prepare(self, tally: Tally) -> driver.Plan:
        return driver.Plan(self.horizon, self.horizon + 8.0 * self.mdp.num_states)

    def draw(self, policy: Indices, copy: Indices, plan: driver.Plan) -> Observations:
        occurs = np.asarray(acting_states(self.mdp), bool)
        origins = np.where(occurs, np.arange(len(occurs)), occurs.argmax())

        def run(policy: Indices, copy: Indices) -> Observations:
            draws = kernel.run(
                self._answer,
                self.seed,
                origins.astype(np.int32),
                policy,
                copy,
                horizon=self.horizon,
                max_depth=self.max_depth,
                laziness=self.laziness,
            )
            reward = self.channels.low + self.channels.span * np.asarray(draws.reward)
            return observed(reward, None, draws.status)

        return in_blocks(run, policy, copy, kernel.block_size(len(origins)))

    def _answer(self, asked: kernel.Question) -> tuple[Any, Any]:
        action = self.batch[asked.policy, asked.state]
        if action.ndim == 2:
            edges = action.cumsum(1)
            action = (edges / edges[:, -1:] <= asked.chance[:, None]).sum(1)
        found = self.entries.read(asked.row, asked.copy, asked.state, action)
        return found["next_state"], self.channels.scaled(found["reward"])
