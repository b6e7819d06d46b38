"""Where a policy can settle.

An *end component* is a largest set of states that a policy can keep to for ever, while
it passes between them all. The best gain is the same throughout one, and every run
ends up in one. So the planner solves each alone, and then chooses among them.
"""

import dataclasses

import jax.numpy as jnp
from jax import Array, lax

from jaxmdp._src.apprenticeship.dynamics import Dynamics
from jaxmdp._src.base.pytrees import record, varying_like


@record
class Components:
    """A table's end components.

    Attributes:
        graph: The table, with a last state that leads to the start law. A pair that
            may leave its component has the chances given that it does.
        staying: `[S + 1, A]`, the pairs that cannot leave theirs.
        root: `[S + 1]`, the first state of each state's component, or itself.
        terms: For each entry of `graph`, how many its pair has.
    """

    graph: Dynamics
    staying: Array
    root: Array
    terms: Array


def components_of(dynamics: Dynamics) -> Components:
    """Drops the pairs that join two strongly connected parts, until none does."""
    graph = _with_start(dynamics)

    def prune(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        staying = carry[1]
        kept = staying.ravel()[graph.pairs]
        targets = jnp.where(kept, graph.successors, graph.sources)
        # The two labels agree along every move only within strongly connected parts.
        ahead = _first_reached(graph.sources, targets, len(staying))
        behind = _first_reached(targets, graph.sources, len(staying))
        crossing = (ahead[graph.sources] != ahead[targets]) | (
            behind[graph.sources] != behind[targets]
        )
        return staying, staying & ~graph.greatest(crossing), ahead

    first = jnp.zeros_like(graph.usable), graph.usable, jnp.arange(len(graph.live))
    _, staying, root = lax.while_loop(
        lambda carry: (carry[0] != carry[1]).any(), prune, varying_like(first, graph)
    )
    leaving = root[graph.sources] != root[graph.successors]
    chances = jnp.where(leaving, graph.probabilities, 0)
    chances /= jnp.where(leaving, graph.expect(leaving).ravel()[graph.pairs], 1)
    graph = dataclasses.replace(graph, probabilities=chances)
    terms = graph.terms().ravel()[graph.pairs]
    return Components(graph=graph, staying=staying, root=root, terms=terms)


def _with_start(dynamics: Dynamics) -> Dynamics:
    states, actions = dynamics.allowed.shape
    pairs = jnp.append(dynamics.pairs, jnp.full(states, states * actions, jnp.int32))
    chances = jnp.append(dynamics.probabilities, dynamics.start)
    successors = jnp.append(dynamics.successors, jnp.arange(states, dtype=jnp.int32))
    return dataclasses.replace(
        dynamics,
        pairs=pairs,
        successors=jnp.where(chances > 0, successors, pairs // actions),
        probabilities=chances,
        allowed=jnp.vstack([dynamics.allowed, jnp.arange(actions) == 0]),
        live=jnp.append(dynamics.live, True),
    )


def _first_reached(sources: Array, targets: Array, states: int) -> Array:
    """The least state that each state can reach along some edges."""

    def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels = carry[1].at[sources].min(carry[1][targets], mode="promise_in_bounds")
        return carry[1], labels[labels]

    first = varying_like((jnp.full(states, -1), jnp.arange(states)), sources, targets)
    return lax.while_loop(lambda c: (c[0] != c[1]).any(), spread, first)[1]
