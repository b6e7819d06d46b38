"""The door: the one place where the kinds of a model and its policies are decided."""

from typing import Any

import jax

from jaxmdp._src.base import bits, tracing
from jaxmdp._src.chains.actors import Asked, Choices
from jaxmdp._src.chains.chain import Actor, Chain, Model, reward_bounds
from jaxmdp._src.chains.listed import INDEX, Listed, ListedSimulator, Table
from jaxmdp._src.chains.ordered import Ordered
from jaxmdp._src.models import policies as validator
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.table import DrawTables, TabularMDP


def chain_of(mdp: Any, policies: Any, *, eager: bool = False) -> Chain:
    """Checks all that shows while tracing. If `eager`, it checks the values too."""
    model: Model
    if isinstance(mdp, MonotoneMDP):
        weights, count = validator.as_stack(policies, "a MonotoneMDP's policies")
        model, actor = Ordered.of(mdp, tracing.like(weights)), Actor(weights=weights)
        batched = True
    else:
        model = listed(mdp)
        check = validator.check_policies if eager else validator.as_narrow_batch
        batch, batched = check(mdp, policies)
        actor, count = Choices(weights=batch, num_states=mdp.num_states), len(batch)
    if eager:
        model.check()
    return Chain(model=model, actor=actor, num_policies=count, batched=batched)


def listed(mdp: Any) -> Listed:
    """An `MDP`, before it has policies."""
    check_model(mdp)
    is_table = isinstance(require_listed(mdp).params, DrawTables)
    return Table.of(mdp) if is_table else ListedSimulator.of(mdp)


def following(mdp: Any, policy: Any) -> Chain:
    """An `MDP` under one policy: its array, or a function `(key, state) -> action`."""
    if not callable(policy):
        return chain_of(require_listed(mdp), policy)
    actor = Asked(
        weights=(), function=tracing.trace_partial(policy, bits.ONE_KEY, INDEX)
    )
    return Chain(model=listed(mdp), actor=actor, num_policies=1, batched=False)


def check_model(mdp: Any) -> None:
    """Refuses what is no model at all."""
    if not isinstance(mdp, MDP | MonotoneMDP):
        raise ValueError(f"expected an MDP or a MonotoneMDP, not {type(mdp).__name__}")
    reward_bounds(mdp)


def require_listed(mdp: Any) -> MDP:
    """Refuses a model whose states are not integers."""
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, not {type(mdp).__name__}")
    return mdp


def as_batch_of_one(mdp: Any, policy: Any) -> Any:
    """One policy, in a form that `chain_of` takes."""
    if isinstance(mdp, MonotoneMDP):
        return jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[None], policy)
    return policy


def table_of(mdp: Any) -> TabularMDP | None:
    """The model, if its transitions are known."""
    return mdp if isinstance(mdp, TabularMDP) else None


def identity(mdp: Any) -> Any:
    """The arrays by which a checkpoint knows a model. Their order is a format."""
    if isinstance(mdp, TabularMDP):
        return mdp.transitions, mdp.start
    if isinstance(mdp, MonotoneMDP):
        return mdp.params, mdp.bottom, mdp.top, mdp.reward_range
    return mdp.params, mdp.reward_range, mdp.action_mask, mdp.state_mask
