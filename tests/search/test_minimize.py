"""The search: its certificate holds where its objective fails, and it finds optima."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from jaxmdp import Status, search
from jaxmdp.search import FullGaussian, Gaussian

RUNS = 200
ALLOWED = stats.binom.ppf(0.999, RUNS, 0.05)
BOWL = search.make_task("bowl", dimension=50, std=0.15)
SMALL = {"num_iterations": 5, "num_samples": 200, "window": 3, "num_fresh_samples": 600}


def tilted_bowl(key, x, params):
    floor, slope = params
    return floor + slope * BOWL.cost_fn(key, x, BOWL.params)


def noise(key, x, params):
    return jax.random.bernoulli(key).astype(float)


def searches(cost_fn, initial, params, normalize, runs=RUNS):
    options = {"cost_bound": 1.0, "normalize": normalize, **SMALL}
    results = [
        search.minimize(key, cost_fn, initial, params, **options)
        for key in jax.random.split(jax.random.key(0), runs)
    ]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *results)


def solve(task, seed):
    return search.minimize(
        jax.random.key(seed),
        task.cost_fn,
        task.initial,
        task.params,
        cost_bound=task.cost_bound,
        penalty=task.penalty,
        num_iterations=task.num_iterations,
        num_samples=task.num_samples,
    )


@pytest.mark.parametrize("normalize", [False, True])
def test_on_pure_noise_the_certificate_holds_and_the_objective_fails(normalize):
    found = searches(noise, Gaussian(jnp.zeros(40), 0.0), None, normalize)
    assert (found.bound < 0.5).sum() <= ALLOWED
    assert found.bound.mean() < 0.5 + np.sqrt(np.log(20) / (2 * 600))  # Hoeffding's.
    assert (found.history.objective[:, -1] < 0.5).sum() > RUNS / 2


@pytest.mark.parametrize("normalize", [False, True])
def test_on_the_bowl_the_certificate_holds_and_the_objective_fails(normalize):
    found = searches(tilted_bowl, BOWL.initial, (0.0, 1.0), normalize)
    truth = jax.jit(jax.vmap(BOWL.truth, (0, None)))(found.distribution, BOWL.params)
    assert (found.bound < truth).sum() <= ALLOWED
    assert (found.bound - truth).mean() < 0.01
    if not normalize:
        assert (found.history.objective[:, -1] < truth).sum() > RUNS / 2


def test_a_constant_cost_fools_the_published_objective_alone():
    published = searches(tilted_bowl, BOWL.initial, (1.0, 0.0), False, runs=10)
    assert (published.history.objective[:, -1] < 1).all()
    assert (published.bound == 1).all()
    default = searches(tilted_bowl, BOWL.initial, (1.0, 0.0), True, runs=10)
    assert (default.history.objective > 1).all()


@pytest.mark.parametrize("params", [(-0.6, 1.0), (0.4, 1.0), (np.nan, 0.0)])
def test_a_bad_cost_stops_the_search_without_a_certificate(params):
    found = searches(tilted_bowl, BOWL.initial, params, True, runs=1)
    assert found.status == Status.COST_OUT_OF_RANGE
    assert np.isnan(found.bound)
    assert np.isnan(found.history.objective).all()
    assert not found.distribution.mean.any()


def test_the_gates_are_certified_from_every_seed():
    task = search.make_task("gates")
    assert (task.num_iterations, task.num_samples) == (100, 512)
    for seed in range(10):
        found = solve(task, seed)
        assert found.bound <= 0.005
        assert task.truth(found.distribution, task.params) <= 0.002


def test_the_bicycle_reaches_its_goal_safely():
    task = search.make_task("bicycle", radius=0.6)
    found = solve(task, 0)
    assert found.violation_bound <= 0.02
    controls = found.distribution.sample(jax.random.key(1), 4000)
    keys = jax.random.split(jax.random.key(2), 4000)
    paths = jax.jit(jax.vmap(task.trajectory, (0, 0, None)))(keys, controls, 0.6)
    assert np.linalg.norm(np.asarray(paths)[:, -1] - (3, 0), axis=1).mean() <= 0.5


def valley(key, x, limit):
    """Least at along = across = 1, which the constraint forbids."""
    along, across = x["along"], x["rest"][0]
    cost = jnp.square(along - 1) / 4 + 4 * jnp.square(along - across)
    return jnp.minimum(cost, 1.0), jnp.array([along - limit, -5 - along])


class TestASweep:
    """Full Gaussians over a pytree, with a vmap inside a shard_map."""

    rates = np.array([0.1, 0.1, 30.0, 0.0])
    penalties = np.array([0.0, 3.0, 0.0, 0.0])

    @pytest.fixture(scope="class")
    @classmethod
    def found(cls):
        def run(key, rate, penalty):
            return search.minimize(
                key,
                valley,
                FullGaussian({"along": 0.0, "rest": jnp.zeros(1)}, jnp.eye(2) / 2),
                0.5,
                cost_bound=1.0,
                num_iterations=100,
                num_samples=256,
                optimizer=optax.adam(rate),
                penalty=penalty,
                num_fresh_samples=2000,
            )

        mesh = jax.sharding.Mesh(jax.devices()[:2], ("runs",))
        spec = jax.P("runs")
        sweep = jax.shard_map(jax.vmap(run), mesh=mesh, in_specs=spec, out_specs=spec)
        keys = jax.random.split(jax.random.key(0), 4)
        return jax.device_get(jax.jit(sweep)(keys, cls.rates, cls.penalties))

    def test_the_penalty_trades_cost_for_safety(self, found):
        assert (found.status == Status.OK).all()
        assert found.bound[0] < 0.02
        assert found.violation_rate[0, 0] > 0.99
        assert found.violation_bound[1, 0] < 0.02
        assert 1 / 16 < found.bound[1] < 0.2

    def test_the_correlation_is_learnt(self, found):
        first, second = found.distribution.scale_tril[0]
        assert first @ second > 0.6 * np.linalg.norm(first) * np.linalg.norm(second)

    def test_the_distribution_moves_only_by_the_optimizer(self, found):
        np.testing.assert_array_equal(found.distribution.scale_tril[3], np.eye(2) / 2)

    def test_reckless_steps_never_leave_the_finite_region(self, found):
        scales = found.history.distribution.scale_tril[2].astype(float)
        covariances = scales @ scales.swapaxes(1, 2)
        for lag in range(1, 6):
            blend = 2 * covariances[:-lag] - covariances[lag:]
            assert np.linalg.eigvalsh(blend).min() > 0
        assert np.isfinite(found.history.objective).all()
        assert found.bound[2] < 0.1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_either_precision_traces_with_x64_on(dtype):
    def run(key):
        initial = Gaussian(jnp.zeros(2, dtype), 0.0)
        return search.minimize(key, noise, initial, cost_bound=1.0, **SMALL)

    with jax.enable_x64(True):
        assert jax.eval_shape(run, jax.random.key(0)).distribution.mean.dtype == dtype


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_iterations": 0}, "num_iterations"),
        ({"window": 1.5}, "window"),
        ({"penalty": -1.0}, "penalty must be finite and not negative"),
        ({"penalty": np.ones(3)}, "penalty has shape"),
        ({"initial": np.zeros(2)}, "expected a Gaussian"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"initial": BOWL.initial, "cost_bound": 1.0, **SMALL} | change
    with pytest.raises(ValueError, match=message):
        search.minimize(jax.random.key(0), noise, **arguments)
