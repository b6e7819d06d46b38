"""A failure here means that a JAX release has changed what `internals.py` rests on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxmdp._src.base import internals


def program(scale=2.0, table=(1, 2), axis=0):
    def function(key, x):
        def body(_, x):
            return jax.nn.relu(x) * scale + jnp.asarray(np.array(table, np.float32))

        noise = jax.random.poisson(key, 1.0)
        return jax.jit(lambda x: jax.lax.fori_loop(0, 2, body, x))(x).sum(axis) + noise

    return function


ARGUMENTS = jax.random.key(0), jnp.eye(2)


def known_by(function):
    return internals.value_of(jax.make_jaxpr(function)(*ARGUMENTS))


def test_two_traces_of_one_program_are_equal():
    assert known_by(program()) == known_by(program())
    assert hash(known_by(program())) == hash(known_by(program()))


@pytest.mark.parametrize("change", [{"scale": 3.0}, {"table": (1, 3)}, {"axis": 1}])
def test_a_change_deep_inside_shows(change):
    assert known_by(program(**change)) != known_by(program())


def test_a_trace_runs_as_its_function_does():
    traced = jax.make_jaxpr(program())(*ARGUMENTS)
    (found,) = internals.run(traced.jaxpr, traced.consts, *ARGUMENTS)
    np.testing.assert_array_equal(found, program()(*ARGUMENTS))


def test_the_options_still_keep_a_program_on_one_thread():
    def is_split(options):
        lowered = jax.jit(jnp.tanh).lower(jnp.zeros(2**22))
        return "outer_dimension_partitions" in lowered.compile(options).as_text()

    with jax.default_device(jax.devices("cpu")[0]):
        assert not is_split(internals.CPU_OPTIONS)
        if not is_split({"xla_disable_hlo_passes": "none"}):
            pytest.skip("XLA no longer splits work here, so the option may be idle")
