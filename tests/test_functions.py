"""What JAX would silently freeze in a user's function."""

import functools
import random
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxmdp
from jaxmdp._src.base.functions import watched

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


class Shop:
    def __init__(self):
        self.price, self.calls = 1.0, 0

    def pay(self):
        self.calls += 1
        return self.price

    __call__ = pay


def test_every_usual_home_of_a_parameter_is_watched():
    rate, table, device = 0.1, np.zeros(3), jnp.zeros(3)
    config, nested, shop = {"rate": 0.1}, [[1, 2]], Shop()
    module = types.ModuleType("settings")
    module.RATE = 0.1

    def reads():
        return rate, table, device, config, nested, (lambda: module.RATE)()

    def changed(function):
        nonlocal last
        before, last = last, watched(function)
        last()
        return before is not last

    last = None
    assert changed(reads)
    assert not changed(reads)
    rate = 0.2
    assert changed(reads)
    table[1] = 1
    assert changed(reads)
    device = device + 1
    assert changed(reads)
    config["rate"] = 0.2
    assert changed(reads)
    nested[0][1] = 3
    assert changed(reads)
    module.RATE = 0.2
    assert changed(reads)
    for function in (shop, shop.pay, functools.partial(Shop.pay, shop)):
        changed(function)
        assert not changed(function)
        shop.price += 1
        assert changed(function)


def test_what_a_function_writes_or_a_generator_that_it_leaves_alone_is_no_change():
    calls, rng = [], np.random.default_rng(0)

    def logs():
        calls.append(rng)

    first = watched(logs)
    first()
    calls.clear()
    rng.random()
    random.random()
    assert watched(logs) is first


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "draw",
    [lambda: np.random.rand(), lambda: random.random(), lambda: GENERATOR.random()],  # noqa: NPY002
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
