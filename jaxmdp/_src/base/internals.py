"""All that we use of JAX and XLA beyond their stable interfaces."""

import hashlib
import math
import os
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, Primitive, jaxpr_as_fun

from jaxmdp._src.base import bits

CPU_OPTIONS = {
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
"""One thread for each device: a step is too short to be worth handing to another."""

_JAX_ROUNDS = 20
_JAX_FOLDER = jax.__path__[0] + os.sep
# Their rules are new objects in every trace, and must agree with what they wrap.
_WITH_RULES = ("custom_jvp_call", "custom_vjp_call", "custom_vmap_call")


def run(jaxpr: Any, constants: list[Any], *arguments: Any) -> Any:
    """The flat results of a traced program, with these values for its constants."""
    return jaxpr_as_fun(ClosedJaxpr(jaxpr, constants))(*arguments)


def streamlined(jaxpr: Any) -> Any:
    """A program with the same results, bit for bit, that XLA runs faster on a CPU."""
    eqns = []
    for eqn in jaxpr.eqns:
        name = eqn.primitive.name
        if name in ("jit", "while", "scan", "cond"):
            eqn = eqn.replace(params={k: _inside(x) for k, x in eqn.params.items()})
        elif (faster := _faster_form(eqn)) is not None:
            types = [variable.aval for variable in eqn.invars]
            (call,) = jax.make_jaxpr(jax.jit(faster))(*types).eqns
            eqn = call.replace(invars=eqn.invars, outvars=eqn.outvars)
        eqns.append(eqn)
    return jaxpr.replace(eqns=eqns)


def _inside(part: Any) -> Any:
    if isinstance(part, tuple) and all(hasattr(branch, "eqns") for branch in part):
        return tuple(map(_inside, part))
    if not hasattr(part, "eqns"):
        return part
    if part.jaxpr is part:
        return streamlined(part)
    return ClosedJaxpr(streamlined(part.jaxpr), part.consts)


def _faster_form(eqn: Any) -> Callable[..., Any] | None:
    name, params = eqn.primitive.name, eqn.params
    if name in ("sin", "cos"):
        # XLA takes these for cheap, and repeats them in every fusion that reads them.
        # It never repeats a division, here by a 1 that it cannot see through.
        return lambda x: (y := eqn.primitive.bind(x, **params)) / (y * 0 + 1)
    if (
        name not in ("random_split", "random_bits")
        or eqn.invars[0].aval.dtype != bits.ONE_KEY.dtype
        or params.get("bit_width", 32) != 32
    ):
        return None
    with eqn.ctx.manager:
        if not jax.config.jax_threefry_partitionable:  # type: ignore[attr-defined]
            return None

    # JAX hashes in a loop, whose turns cost more than the hash on a small tile.
    def draw(key: Any) -> Any:
        words, shape = jax.random.key_data(key), params["shape"]
        first, second = (words[(..., i, *[None] * len(shape))] for i in (0, 1))
        counts = jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        a, b = bits.threefry((first, second), (0 * counts, counts), _JAX_ROUNDS)
        return a ^ b if name == "random_bits" else bits.as_key((a, b))

    return draw


def holds_foreign_trace(part: Any) -> bool:
    """Whether a program has an inner one that was traced from code outside JAX."""
    for eqn in part.eqns:
        for inner in jax.tree.leaves(eqn.params, is_leaf=lambda x: hasattr(x, "eqns")):
            if hasattr(inner, "eqns"):
                jaxpr: Any = getattr(inner, "jaxpr", inner)
                source = jaxpr.debug_info.func_src_info
                # A fori_loop hides its body's source behind a function of JAX's.
                loops = eqn.primitive.name in ("scan", "while", "cond")
                if loops or _JAX_FOLDER not in source:
                    return True
    return False


def as_text(known_by: Any) -> str:
    """The parts of a `fingerprint` that are the same in every process."""
    if isinstance(known_by, tuple):
        return "".join(map(as_text, known_by))
    plain = isinstance(known_by, str | bytes | Primitive)
    return f"{known_by!s}," if plain else ""


def inputs_read(jaxpr: Any) -> tuple[bool, ...]:
    """For each input, whether anything takes it."""
    taken = {id(v) for eqn in jaxpr.eqns for v in eqn.invars}
    taken |= {id(v) for v in jaxpr.outvars}
    return tuple(id(v) in taken for v in jaxpr.invars)


def fingerprint(jaxpr: Any) -> Hashable:
    """Equal only for programs that compute the same from the same inputs."""
    numbers: dict[Any, int] = {}

    def names(*variables: Any) -> Hashable:
        return tuple(
            (v.aval, value_of(v.val))
            if isinstance(v, Literal)
            else (v.aval, numbers.setdefault(v, len(numbers)))
            for v in variables
        )

    def line(eqn: Any) -> Hashable:
        params = sorted(eqn.params.items())
        if eqn.primitive.name in _WITH_RULES:
            params = [pair for pair in params if hasattr(pair[1], "eqns")]
        return eqn.primitive, value_of(params), names(*eqn.invars, *eqn.outvars)

    inputs = names(*jaxpr.constvars, *jaxpr.invars)
    return inputs, tuple(map(line, jaxpr.eqns)), names(*jaxpr.outvars)


def value_of(part: Any) -> Hashable:
    """A part of a program, as something that is compared by value."""
    if hasattr(part, "eqns"):
        inner = getattr(part, "jaxpr", part)
        return fingerprint(inner), value_of(getattr(part, "consts", ()))
    if isinstance(part, tuple | list):
        return tuple(map(value_of, part))
    if isinstance(part, jax.core.Tracer):
        return id(part)
    if isinstance(part, int | float | complex):
        return repr(part)
    if hasattr(part, "__array__") and not isinstance(part, type):
        is_key = jnp.issubdtype(part.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(part) if is_key else part)
        return part.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
    try:
        hash(part)
    except TypeError:
        return object()
    return part  # type: ignore[no-any-return]
