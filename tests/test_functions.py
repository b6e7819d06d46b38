"""What JAX would silently freeze in a user's function."""

import random
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmdp

KEY = jax.random.key(0)
PAY = 0.25


def reads_a_global():
    return PAY


def pays_a_global(key, state, action, params):
    return state, reads_a_global()


def model(step, params=None):
    return jaxmdp.MDP(step, params, num_states=1, num_actions=1, reward_range=(0, 1))


def reward(step, params=None):
    return jaxmdp.sample(KEY, model(step, params), [0], num_copies=1).reward[0]


def test_a_changed_global_gives_the_new_answer(monkeypatch):
    def cost(key, x, params):
        return reads_a_global()

    def certified():
        options = {"cost_bound": 1.0, "num_samples": 4}
        return jaxmdp.search.certify(KEY, cost, lambda _: 0.0, **options).mean_cost

    assert reward(pays_a_global) == certified() == 0.25
    monkeypatch.setattr(sys.modules[__name__], "PAY", 0.75)
    assert reward(pays_a_global) == certified() == 0.75


class Slotted:
    __slots__ = ("pay",)


class Parent:
    pay = 0.25


class Child(Parent):
    pass


def in_a_slot():
    holder = Slotted()
    return lambda: holder.pay, lambda pay: setattr(holder, "pay", pay)


def inherited():
    child = Child()
    return lambda: child.pay, lambda pay: setattr(Parent, "pay", pay)


def behind_a_property():
    store = {}
    holder = type("Holder", (), {"pay": property(lambda _: store["pay"])})()
    return lambda: holder.pay, lambda pay: store.update(pay=pay)


def in_a_set():
    pays = set()
    return lambda: max(pays), pays.add


def as_a_default():
    def read(pay=None):
        return pay

    return read, lambda pay: setattr(read, "__defaults__", (pay,))


def in_an_array():
    table = np.zeros(2)
    return lambda: jnp.asarray(table)[1], table.fill


def in_an_array_of_an_inner_program():
    holder = types.SimpleNamespace()

    def read():
        return jax.jit(lambda: jnp.asarray(holder.table)[1])()

    return read, lambda pay: setattr(holder, "table", np.full(2, pay))


def in_a_branch():
    pays = []

    def paid():
        return pays[-1]

    return lambda: jax.lax.cond(jnp.bool_(True), paid, paid), pays.append


def in_a_loop():
    pays = []

    def body(_, total):
        return total + pays[-1]

    return lambda: jax.lax.fori_loop(0, 1, body, 0.0), pays.append


def under_an_inner_jit():
    pays = []
    return jax.jit(lambda: pays[-1]), pays.append


@pytest.mark.parametrize(
    "home",
    [
        in_a_slot,
        inherited,
        behind_a_property,
        in_a_set,
        as_a_default,
        in_a_branch,
        in_a_loop,
        under_an_inner_jit,
        in_an_array,
        in_an_array_of_an_inner_program,
    ],
)
def test_a_change_gives_the_new_answer_and_no_change_compiles_nothing(
    home, compilations
):
    read, write = home()

    def step(key, state, action, params):
        return state, jax.nn.relu(read())

    write(0.25)
    assert reward(step) == 0.25
    write(0.75)
    assert reward(step) == 0.75
    compilations.clear()
    assert reward(step) == 0.75
    assert not compilations


def test_a_generator_that_the_function_leaves_alone_is_no_fault():
    calls, rng = [], np.random.default_rng(0)

    def logs(key, state, action, params):
        calls.append(rng)
        return state, 0.125

    assert reward(logs) == 0.125


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.rand(),  # noqa: NPY002
        lambda: random.random(),
        lambda: GENERATOR.random(),
        lambda: 0.5 * (GENERATOR.random() < 1e-9),
        lambda: np.random.default_rng().random(),
    ],
)
def test_a_draw_from_outside_jax_is_refused(draw):
    with pytest.raises(ValueError, match="would freeze"):
        reward(lambda key, state, action, params: (state, draw()))


@pytest.mark.parametrize(
    ("pay", "advice"),
    [
        (lambda state: 1.0 if state else 0.0, "jnp.where"),
        (lambda state: np.zeros(1)[state], "in place of NumPy"),
        (lambda state: [0.0][state], "not a list"),
    ],
)
def test_plain_python_on_a_traced_state_gets_advice(pay, advice):
    with pytest.raises(TypeError, match=advice):
        reward(lambda key, state, action, params: (state, pay(state)))


def test_a_gradient_through_sampling_is_refused_and_never_zero():
    def pays(price):
        return reward(lambda key, state, action, _: (state, price))

    with pytest.raises(ValueError, match="policy_gradient"):
        jax.grad(pays)(0.5)
    assert jax.grad(lambda x: x * jax.lax.stop_gradient(pays(x)))(0.5) == 0.5


def test_a_seed_is_not_a_key():
    with pytest.raises(ValueError, match=r"jax.random.key\(7\)"):
        jaxmdp.evaluate(7, model(pays_a_global), [0], epsilon=0.1)


def test_a_draw_is_refused_though_it_traced_to_a_program_already_seen():
    assert reward(lambda key, state, action, params: (state, 0.375)) == 0.375
    with pytest.raises(ValueError, match="would freeze"):
        reward(lambda key, state, *_: (state, 0.375 * (random.random() < 2)))
