"""Alias tables are decoded word by word, so the laws are checked without sampling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmdp._src.models import alias

WHOLE = 2**32


def words_per_slot(words):
    """How many of the 2³² random words choose each slot of one row."""
    words = np.asarray(words, np.int64)
    width = len(words)
    own = words // width
    counts = own.copy()
    np.add.at(counts, words % width, WHOLE // width - own)
    return counts


def ragged_laws(rows):
    starts = np.cumsum([0, *map(len, rows)])
    table, entries = alias.from_ragged(np.concatenate(rows), starts)
    offsets = table.offsets
    if offsets is None:
        offsets = np.arange(len(rows) + 1) * table.width
    counts = [words_per_slot(row) for row in np.split(table.words, offsets[1:-1])]
    return table, entries, np.bincount(entries, np.concatenate(counts)) / WHOLE


weights = st.one_of(st.floats(1e-12, 1), st.sampled_from([1e-300, 1e-9, 0.25, 1.0]))
laws = st.lists(weights, min_size=1, max_size=40).map(lambda w: np.divide(w, sum(w)))


@given(st.lists(laws, min_size=1, max_size=5))
def test_each_probability_is_honoured_to_one_word(rows):
    *_, realised = ragged_laws(rows)
    np.testing.assert_allclose(realised, np.concatenate(rows), rtol=0, atol=2.0**-32)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_probability_below_float32_resolution_survives_in_either_place(order):
    *_, realised = ragged_laws([np.array([1e-9, 1 - 1e-9])[order]])
    assert realised[order][0] * WHOLE == round(1e-9 * WHOLE) == 4


def test_one_wide_row_does_not_widen_the_others():
    rng = np.random.default_rng(0)
    rows = [rng.dirichlet(np.ones(size)) for size in [3000, *[3] * 400]]
    table, entries, realised = ragged_laws(rows)
    assert table.words.size == 4096 + 400 * 4
    np.testing.assert_allclose(realised, np.concatenate(rows), rtol=0, atol=2.0**-32)

    bits = rng.integers(WHOLE, size=100_000, dtype=np.uint32)
    drawn = entries[table.draw(jnp.full(bits.size, 7), jnp.asarray(bits))]
    frequencies = np.bincount(drawn - (3000 + 6 * 3), minlength=3) / bits.size
    np.testing.assert_allclose(frequencies, rows[7], atol=4 * 0.5 / bits.size**0.5)


def test_a_draw_switches_to_the_alias_exactly_at_the_decoded_share():
    table, *_ = ragged_laws([np.array([1e-9, 1 - 1e-9])])
    choosing_slot_zero = 2 * jnp.arange(8, dtype=jnp.uint32)
    slots = table.draw(jnp.zeros(8, jnp.int32), choosing_slot_zero)
    assert slots.tolist() == [0] * 4 + [1] * 4


@pytest.mark.parametrize("outcomes", [3, 100])
def test_traced_rows_keep_small_entries_and_never_draw_a_zero(outcomes):
    rng = np.random.default_rng(outcomes)
    rows = rng.dirichlet(np.full(outcomes, 0.1), 200)
    rows[0] = np.eye(outcomes)[-1]
    rows[1] = 1 / outcomes
    rows[2] = np.eye(outcomes)[1] + 1e-9 * np.eye(outcomes)[0]
    table = jax.jit(alias.from_dense)(rows.astype(np.float32))
    words = np.reshape(table.words, (200, -1))
    realised = np.stack([words_per_slot(row) for row in words]) / WHOLE
    assert not realised[:, outcomes:].any()
    assert not realised[:, :outcomes][rows == 0].any()
    # The likeliest entry takes the float32 rounding of all the others.
    likeliest = np.arange(outcomes) == rows.argmax(1, keepdims=True)
    allowed = np.where(likeliest, 1e-6, 1e-6 * rows + 2.0**-33)
    assert (np.abs(realised[:, :outcomes] - rows) <= allowed).all()
