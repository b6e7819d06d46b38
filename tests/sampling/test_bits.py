import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry_2x32
from scipy import stats

from jaxmdp._src.base import bits
from jaxmdp._src.base.bits import Purpose, Rows


def test_with_twenty_rounds_the_hash_is_that_of_jax():
    words = np.random.default_rng(0).integers(2**32, size=(2, 50), dtype=np.uint32)
    key = jnp.array([123456789, 987654321], jnp.uint32)
    ours = bits.threefry((key[0], key[1]), tuple(jnp.asarray(words)), rounds=20)
    np.testing.assert_array_equal(np.ravel(ours), threefry_2x32(key, words.ravel()))


def test_neighbouring_entries_and_streams_are_independent():
    copy, row, state = np.indices((32, 32, 32)).reshape(3, -1)
    key = jax.random.key(0)

    def words(key=key, rows=Rows.PAST, purpose=Purpose.MOVE, shift=(0, 0, 0)):
        place = (2 * x + by for x, by in zip((copy, row, state), shift, strict=True))
        return np.asarray(bits.entry_bits(bits.seed_of(key), rows, purpose, *place))

    first, second = words()
    others = [
        second,
        *(words(shift=shift)[0] for shift in np.eye(3, dtype=int)),
        words(rows=Rows.FUTURE)[0],
        words(purpose=Purpose.CHOICE)[0],
        words(key=jax.random.split(key)[1])[0],
    ]
    checks = list(itertools.product(others, (0, 28)))
    for other, low_bit in checks:
        pairs = (first >> low_bit & 15) * 16 + (other >> low_bit & 15)
        counts = np.bincount(pairs, minlength=256)
        assert stats.chisquare(counts).pvalue > 1e-4 / len(checks)
