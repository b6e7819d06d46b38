"""What kind of model a problem has."""

from typing import Any

from jaxmdp._src.chains import kinds
from jaxmdp._src.cli.options import ObjectiveName
from jaxmdp._src.evaluation.sample_matrix import SampleMatrix
from jaxmdp._src.models.mdp import MDP, MonotoneMDP
from jaxmdp._src.models.table import TabularMDP
from jaxmdp._src.zoo.problem import Problem


def check(spec: str, problem: Problem) -> Problem:
    """Refuses what a user's file gave, unless it is a sound model."""
    if not isinstance(problem.mdp, MDP | MonotoneMDP | SampleMatrix):
        raise ValueError(
            f"{spec} gives {type(problem.mdp).__name__}, but the model must be an MDP, "
            "a MonotoneMDP or a SampleMatrix, alone or in a jaxmdp.zoo.Problem"
        )
    if not is_listed(problem) and problem.policies is None:
        raise ValueError(
            "a MonotoneMDP needs its policies beside it: give "
            "jaxmdp.zoo.Problem(mdp=..., policies=..., policy_names=...)"
        )
    if not is_stored(problem):
        _model(problem).check()
    return problem


def model_of(problem: Problem) -> Any:
    """The model that holds the sizes and masks; a `SampleMatrix` carries one."""
    return problem.mdp.mdp if is_stored(problem) else problem.mdp


def is_table(problem: Problem) -> bool:
    """Whether the model is given by its transitions."""
    return isinstance(problem.mdp, TabularMDP)


def is_listed(problem: Problem) -> bool:
    """Whether states are integers, so that policies are arrays over them."""
    return isinstance(model_of(problem), MDP)


def is_stored(problem: Problem) -> bool:
    """Whether the model is a `SampleMatrix`, whose simulator is plain Python."""
    return isinstance(problem.mdp, SampleMatrix)


def in_continuous_time(problem: Problem) -> bool:
    """Whether rewards are per unit time."""
    rate = problem.mdp.rate if is_table(problem) else None
    return problem.continuous_time or rate is not None


def has_episodes(problem: Problem) -> bool:
    """Whether a step can end an episode. Raises if its reward is not one number."""
    if is_stored(problem):
        return False
    spec = _model(problem).spec
    if spec.reward_shape:
        raise ValueError(
            f"step returns {spec.reward_shape[0]} rewards, but the command line ranks "
            "by one; jaxmdp.evaluate takes vectors"
        )
    return bool(spec.episodic)


def _model(problem: Problem) -> Any:
    if is_listed(problem):
        return kinds.listed(problem.mdp)
    return kinds.chain_of(problem.mdp, problem.policies).model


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
