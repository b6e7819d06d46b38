"""Running a kernel on one device or many, in blocks of one compiled shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jaxmdp._src.base import internals
from jaxmdp._src.base.tuning import Tuning, tuning_for
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.samplers.protocol import Draws, Indices, Kernel, Lanes, in_blocks

_AXIS = "lanes"
_FEWEST_LANES = 64
_UNLISTED_STEP_COST = 8  # In steps of a table.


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
def _program(mesh: Mesh, tuning: Tuning) -> Any:
    def on_device(shared: Any, own: Any) -> Any:
        (kernel, seed, chain), (copy, policy, hint) = shared, own
        lanes = Lanes(copy=copy, policy=policy, wanted=copy >= 0, hint=hint[0])
        draws, hint = kernel(seed, chain, lanes, tuning)
        return draws.checked(), hint[None]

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
        compiler_options=internals.CPU_OPTIONS
        if mesh.devices.flat[0].platform == "cpu"
        else None,
    )


def lanes_for(chain: Chain, tuning: Tuning) -> int:
    """How many a device takes at once. A kernel may keep a few states for each."""
    return min(
        tuning.lanes, max(tuning.particles // (4 * chain.state_size), _FEWEST_LANES)
    )


class Pool:
    """A `Runner` for one chain. Devices take lanes in turn."""

    def __init__(
        self, chain: Chain, devices: tuple[Any, ...], watch: Callable[[], None]
    ) -> None:
        """`watch` is called before each block, and may raise."""
        self._watch, self._step_cost = watch, 1 + chain.actor.size / 4
        if not (chain.spec.num_states or chain.spec.ordered):
            self._step_cost += _UNLISTED_STEP_COST
        local = [d for d in devices if d.process_index == jax.process_index()]
        if not local:
            raise ValueError("devices must include one of this process")
        self._mesh = Mesh(np.array(devices), (_AXIS,), axis_types=(AxisType.Auto,))
        self._tuning = tuning_for(local[0])
        self._size = lanes_for(chain, self._tuning)
        self._run = _program(self._mesh, self._tuning)
        self._chain = self._place(chain, PartitionSpec())
        self._hints = np.zeros(len(devices), np.int32)

    def __call__(
        self,
        kernel: Kernel,
        seed: Any,
        policy: Indices,
        copy: Indices,
        cost: float,
        hint: int | None,
    ) -> Draws:
        """`cost` sizes the calls. With no `hint`, each device keeps its last."""
        size, count = self._size, self._mesh.size
        shared = (*self._place((kernel, seed), PartitionSpec()), self._chain)
        if hint is not None:
            self._hints = np.full(count, hint, np.int32)

        def run(policy: Indices, copy: Indices) -> Draws:
            self._watch()
            order = np.arange(len(copy))
            slots = order % count * size + order // count
            own = np.full(count * size, -1, np.int32), np.zeros(count * size, np.int32)
            own[0][slots], own[1][slots] = copy, policy
            placed = self._place((*own, self._hints), PartitionSpec(_AXIS))
            results = jax.block_until_ready(self._run(shared, placed))
            draws, self._hints = jax.device_get(results)
            return jax.tree.map(lambda x: x[slots], draws).on_host()  # type: ignore[no-any-return]

        fewest = max(_FEWEST_LANES, 2 * self._tuning.slots * (self._step_cost > 1))
        each = min(size, max(fewest, int(self._tuning.steps / cost / self._step_cost)))
        return in_blocks(run, policy, copy, each * count)

    def _place(self, tree: Any, spec: PartitionSpec) -> Any:
        return jax.device_put(tree, NamedSharding(self._mesh, spec))
