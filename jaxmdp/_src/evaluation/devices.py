"""Running the kernel on one device or many, in blocks of one compiled shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from jaxmdp._src.base.status import Status
from jaxmdp._src.base.tuning import Tuning, tuning_for
from jaxmdp._src.evaluation.tally import Indices
from jaxmdp._src.samplers.cftp import lanes
from jaxmdp._src.stats.sequences import Floats

_AXIS = "lanes"
_FEWEST_LANES = 64
# One thread for each device: a step is too short to be worth handing to another.
_CPU_OPTIONS = {
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class Observations(NamedTuple):
    """For each lane: `values [L, C]`, NaN unless OK, and two surviving states."""

    values: Floats
    status: NDArray[np.int32]
    survivors: NDArray[np.int32] | None


def observed(
    reward: Any, end_rate: Any, status: Any, survivors: Any = None
) -> Observations:
    """Brings the fields of `Draws` to the host."""
    status = np.asarray(status)
    columns = [x for x in (reward, end_rate) if x is not None]
    values = np.column_stack([np.asarray(x, np.float64) for x in columns])
    values[status != Status.OK] = np.nan
    return Observations(
        values, status, None if survivors is None else np.asarray(survivors)
    )


def in_blocks(
    run: Callable[[Indices, Indices], Observations],
    policy: Indices,
    copy: Indices,
    most: int,
) -> Observations:
    """Calls `run` on equal blocks of at most `most` lanes, and joins the results."""
    blocks = np.array_split(np.arange(len(copy)), -(-len(copy) // most))
    parts = [run(policy[block], copy[block]) for block in blocks]
    return jax.tree.map(lambda *xs: np.concatenate(xs), *parts)  # type: ignore[no-any-return]


def check_devices(devices: Any) -> tuple[Any, ...]:
    """The devices to use: the default one for None, else a sequence of one platform."""
    if devices is None:
        return tuple(jax.numpy.zeros(()).devices())
    if not (
        isinstance(devices, Sequence)
        and all(isinstance(device, jax.Device) for device in devices)
        and len({device.platform for device in devices}) == 1
        and len(set(devices)) == len(devices)
    ):
        raise ValueError(
            "devices must be a list of different devices of one platform, "
            f"such as jax.devices(), not {devices!r}"
        )
    return tuple(devices)


@functools.lru_cache(maxsize=16)
def _program(mesh: Mesh, laziness: float, tuning: Tuning) -> Any:
    def on_device(shared: Any, own: Any) -> Any:
        seed, mdp, batch, classes, horizon, max_depth = shared
        copy, policy, first_depth = own
        request = lanes.Request(
            copy=copy,
            policy=policy,
            wanted=copy >= 0,
            horizon=horizon,
            max_depth=max_depth,
            first_depth=first_depth[0],
        )
        draws = lanes.draw(
            seed, mdp, batch, request, classes, laziness=laziness, tuning=tuning
        )
        survivors = None
        if isinstance(draws.other_state, Array):
            survivors = jax.numpy.stack([draws.state, draws.other_state], 1)
        return (
            draws.reward,
            draws.end_rate,
            draws.status,
            survivors,
        ), draws.first_depth[None]

    everywhere, split = PartitionSpec(), PartitionSpec(_AXIS)
    sharded = jax.shard_map(
        on_device,
        mesh=mesh,
        in_specs=(everywhere, split),
        out_specs=split,
        check_vma=False,  # It refuses simulators with loops, such as Poisson draws.
    )
    return jax.jit(
        sharded,
        # Every process sees every result, so all of them take the same decisions.
        out_shardings=NamedSharding(mesh, everywhere),
        compiler_options=_CPU_OPTIONS
        if mesh.devices.flat[0].platform == "cpu"
        else None,
    )


class DeviceSampler:
    """Draws any lanes of one batch of policies. Devices take lanes in turn."""

    def __init__(
        self,
        mdp: Any,
        batch: Any,
        classes: lanes.ClosedClasses | None,
        laziness: float,
        devices: tuple[Any, ...],
    ) -> None:
        local = [d for d in devices if d.process_index == jax.process_index()]
        if not local:
            raise ValueError("devices must include one of this process")
        self._mesh = Mesh(np.array(devices), (_AXIS,), axis_types=(AxisType.Auto,))
        self._tuning = tuning_for(local[0])
        self._run = _program(self._mesh, laziness, self._tuning)
        self._inputs = self._place((mdp, batch, classes), PartitionSpec())
        self._first_depths = np.zeros(len(devices), np.int32)

    def draw(
        self,
        seed: Any,
        policy: Indices,
        copy: Indices,
        horizon: int,
        max_depth: int,
        cost: float,
    ) -> Observations:
        """`cost` guesses the steps that a lane takes, and sizes the calls."""
        size, count = self._tuning.lanes, self._mesh.size
        limits = self._place(
            (seed, np.int32(horizon), np.int32(max_depth)), PartitionSpec()
        )

        def run(policy: Indices, copy: Indices) -> Observations:
            order = np.arange(len(copy))
            slots = order % count * size + order // count
            own = np.full(count * size, -1, np.int32), np.zeros(count * size, np.int32)
            own[0][slots], own[1][slots] = copy, policy
            placed = self._place((*own, self._first_depths), PartitionSpec(_AXIS))
            results = self._run((limits[0], *self._inputs, *limits[1:]), placed)
            draws, self._first_depths = jax.device_get(jax.block_until_ready(results))
            return observed(*jax.tree.map(lambda x: x[slots], draws))

        each = min(size, max(_FEWEST_LANES, int(self._tuning.steps / cost)))
        return in_blocks(run, policy, copy, each * count)

    def start_from(self, depth: int) -> None:
        """Sets the depth that the next call tries first. It affects only speed."""
        self._first_depths = np.full(self._mesh.size, depth, np.int32)

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        return jax.device_put(tree, NamedSharding(self._mesh, spec))
