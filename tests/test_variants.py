"""Each traceable function gives one right answer, with and without jit."""

import chex
import jax
import jax.numpy as jnp
import numpy as np

import jaxmdp
from jaxmdp import apprenticeship, search

KEY = jax.random.key(0)
# Action a leads to state a with chance 3/4, and state 1 pays 1.
LAWS = jnp.array([[[0.75, 0.25], [0.25, 0.75]]] * 2)
TABLE = jaxmdp.tabular(np.asarray(LAWS), [0.0, 1.0])
POLICIES, GAINS = jnp.array([[0, 0], [1, 1]]), np.array([0.25, 0.75])
variants = chex.variants(with_jit=True, without_jit=True)


def assert_near(found, truth):
    assert (found.status == jaxmdp.Status.OK).all()
    assert (abs(found.mean - truth) <= 4 * found.standard_error).all()
    assert (found.standard_error < 0.03).all()


class TestTraceable(chex.TestCase):
    @variants
    def test_sample(self):
        def run(laws):
            mdp = jaxmdp.tabular(laws, [0.0, 1.0])
            return jaxmdp.sample(KEY, mdp, POLICIES, num_copies=1024).state.mean(1)

        assert (abs(self.variant(run)(LAWS) - GAINS) < 4 * (3 / 16 / 1024) ** 0.5).all()

    @variants
    def test_estimate(self):
        run = self.variant(lambda p: jaxmdp.estimate(KEY, TABLE, p, num_copies=256))
        found = run(POLICIES)
        assert ((found.lower < GAINS) & (found.upper > GAINS)).all()
        assert (found.upper - found.lower < 0.06).all()

    @variants
    def test_differences(self):
        def run(policies):
            return (
                jaxmdp.gain_difference(KEY, TABLE, *policies, num_samples=1024),
                jaxmdp.q_difference(KEY, TABLE, policies[0], 0, 0, 1, num_samples=1024),
            )

        for found in self.variant(run)(POLICIES):
            assert_near(found, -0.5)

    @variants
    def test_policy_gradient(self):
        def run(p):
            def policy(p):
                return jnp.array([[1 - p, p]] * 2)

            return jaxmdp.policy_gradient(KEY, TABLE, policy, p, num_samples=4096)

        assert_near(self.variant(run)(0.5), 0.5)

    @variants
    def test_mwal(self):
        def run(expert):
            return apprenticeship.mwal(KEY, TABLE, jnp.eye(2), expert, num_rounds=200)

        found = self.variant(run)(jnp.array([0.4, 0.6]))
        np.testing.assert_allclose(found.policy_features, [0.4, 0.6], atol=0.02)

    @variants
    def test_bounds_on_a_coin_that_never_falls_heads(self):
        def run(x):
            options = {"cost_bound": 1.0, "num_samples": 100}
            found = search.certify(KEY, lambda key, x, _: x > 1, lambda _: x, **options)
            coins, options = jnp.full(100, x), {"method": "hoeffding"}
            interval = jaxmdp.stats.mean_interval(coins, value_range=(0, 1), **options)
            return found.bound, interval.upper

        expected = 1 - 0.05**0.01, (np.log(40) / 200) ** 0.5
        np.testing.assert_allclose(self.variant(run)(0.0), expected, rtol=1e-3)
