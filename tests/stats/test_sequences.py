import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmdp._src.stats import sequences

LEVEL = np.log(2 / 0.05)


@pytest.mark.parametrize("chance", [0.5, 0.02])
def test_looking_after_every_coin_is_safe_where_hoeffding_is_not(chance):
    """The bounds depend on the number of heads alone, so misses are summed exactly."""

    def sequence(count, mean):
        return sequences.lower_bound(count, mean, mean * (1 - mean), LEVEL)

    def hoeffding(count, mean):
        return mean - np.sqrt(LEVEL / (2 * count))

    def chance_of_ever_missing(lower_bound):
        alive, heads = np.ones(1), np.zeros(1)
        for count in range(1, 2001):
            alive = np.convolve(alive, [1 - chance, chance])
            heads = np.append(heads, heads[-1] + 1)
            mean = heads / count
            kept = lower_bound(count, mean) <= chance
            kept &= (lower_bound(count, 1 - mean) <= 1 - chance) & (alive > 1e-12)
            alive, heads = alive[kept], heads[kept]
        return 1 - alive.sum()

    assert 1e-4 < chance_of_ever_missing(sequence) <= 0.05
    if chance == 0.5:
        assert chance_of_ever_missing(hoeffding) > 0.1


samples = st.lists(st.floats(0, 1), min_size=1, max_size=30).map(np.array)


@given(samples, st.sampled_from([1, 30, 10_000]))
def test_the_bound_refutes_only_what_a_real_gambler_would(values, repeats):
    count = len(values) * repeats
    bound = sequences.lower_bound(count, values.mean(), values.var(), LEVEL)
    assert 0 <= bound <= values.mean()
    if bound > 0:
        returns = sequences._STAKES[:, None] * (values / bound - 1)
        log_wealth = repeats * np.log1p(returns).sum(1)
        assert (log_wealth - sequences._PENALTIES).max() >= LEVEL - 1e-6


def test_the_stakes_share_out_delta_exactly():
    assert np.exp(-sequences._PENALTIES).sum() == pytest.approx(1)


@pytest.mark.parametrize("count", [10**3, 10**6, 10**9])
def test_stopping_freely_costs_at_most_about_twice_the_normal_width(count):
    gap = 0.5 - sequences.lower_bound(count, 0.5, 0.25, LEVEL)
    assert 1 < gap / (1.96 * 0.5 / count**0.5) < 2.1


@given(samples, samples)
def test_pooled_moments_are_those_of_the_whole(first, second):
    pooled = sequences.pooled(len(first), first.mean(), first.var(), second)
    whole = np.concatenate([first, second])
    np.testing.assert_allclose(pooled, (whole.mean(), whole.var()), atol=1e-14)
