"""What kind of model a problem has."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxmdp._src.chains import checks, moves
from jaxmdp._src.cli.options import ObjectiveName
from jaxmdp._src.cli.policy_sources import model_of
from jaxmdp._src.evaluation.sample_matrix import SampleMatrix
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.samplers.cftp import monotone
from jaxmdp._src.zoo.problem import Problem


def is_stored(problem: Problem) -> bool:
    """Whether the model is a `SampleMatrix`, whose simulator is plain Python."""
    return isinstance(problem.mdp, SampleMatrix)


def in_continuous_time(problem: Problem) -> bool:
    """Whether rewards are per unit time."""
    rate = problem.mdp.rate if isinstance(problem.mdp, TabularMDP) else None
    return problem.continuous_time or rate is not None


def has_episodes(problem: Problem) -> bool:
    """Whether a step can end an episode. Raises if its reward is not one number."""
    if isinstance(problem.mdp, TabularMDP):
        return problem.mdp.episodic
    if is_stored(problem):
        return False
    move = jax.eval_shape(lambda: _one_step(problem))
    if move.reward.ndim > 1:
        raise ValueError(
            f"step returns {move.reward.shape[1]} rewards, but the command line ranks "
            "by one; jaxmdp.evaluate takes vectors"
        )
    return move.ended is not None


def _one_step(problem: Problem) -> Any:
    mdp = checks.check_model(model_of(problem))
    keys = jax.random.split(jax.random.key(0), 1)
    if isinstance(mdp, MDP):
        return moves.simulate(mdp, keys, *jnp.zeros((2, 1), jnp.int32))
    batch, _, _ = checks.check_batch(mdp, problem.policies)
    first = jax.tree.map(lambda leaf: leaf[:1], batch)
    return moves.simulate(mdp, keys, monotone.extremes(mdp, 1)[0], first)


def choose_objective(problem: Problem, asked: ObjectiveName | None) -> str:
    """The objective asked for, if the model allows it, or else the model's default."""
    episodic = has_episodes(problem)
    if asked == ObjectiveName.EPISODE and not episodic:
        raise ValueError(
            "--objective episode needs a model with episodes, and this one has none; "
            "--restart makes them from a file's absorbing states"
        )
    if asked is None:
        return "episode" if episodic else "step"
    return asked.value
