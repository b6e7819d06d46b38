"""Some of a simulator's results, which stand in for its code in a checkpoint."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxmdp._src.base.loops import take_rows
from jaxmdp._src.chains.chain import Chain
from jaxmdp._src.models.policies import acting_states

_PROBES = 64


def behaviour(chain: Chain) -> Any:
    """Steps of the policies from a spread of states, on fixed keys. It is a format."""
    if chain.spec.tabular:
        return np.zeros(0)
    index = np.arange(_PROBES) % chain.num_policies
    if chain.spec.ordered:
        ends = chain.model.extremes(_PROBES // 2)
        state = jax.tree.map(lambda *both: jnp.concatenate(both), *ends)
        action = take_rows(chain.actor.weights, jnp.asarray(index))
    else:
        states = np.flatnonzero(acting_states(chain.model))
        state = states[np.arange(_PROBES) * len(states) // _PROBES].astype(np.int32)
        choice = chain.actor.weights[index, state]
        action = choice if choice.ndim == 1 else choice.argmax(1).astype(np.int32)
    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), _PROBES)
    move = jax.jit(type(chain.model).simulate)(chain.model, keys, state, action)
    return np.concatenate([np.ravel(x).astype(float) for x in jax.tree.leaves(move)])
