"""Each question, from its goal through the driver to its result."""

from typing import Any

import numpy as np

from jaxmdp._src.base.status import Status
from jaxmdp._src.evaluation import metrics
from jaxmdp._src.evaluation.driver import Driver
from jaxmdp._src.evaluation.results import Comparison, Evaluation, Selection


def evaluation(driver: Driver) -> Evaluation:
    """For the goal `Precision`."""
    driver.run()
    return driver.finished()


def selection(driver: Driver) -> Selection:
    """For a `Race`."""
    race: Any = driver.goal
    tally, spec = driver.tally, driver.sampler.chain.spec
    driver.run()
    # A policy whose depth ran out does no harm if it cannot be much better.
    result = driver.finished(race.outclassed(tally) if race.winner >= 0 else None)
    status = Status.INTERRUPTED if len(tally.running) else Status.OK
    if race.winner < 0 and race.limits is None and status == Status.OK:
        raise ValueError(
            "no policy is sure to finish its episodes; use the objective 'step'"
        )
    metric = metrics.labels_of(spec)[race.metric] if spec.reward_shape else None
    return Selection(
        index=race.leader(tally), evaluation=result, status=status, metric=metric
    )


def comparison(driver: Driver) -> Comparison:
    """For a `Contrast`."""
    goal: Any = driver.goal
    driver.run()
    result, spec = driver.finished(), driver.sampler.chain.spec
    difference, lower, upper = map(spec.shaped, goal.differences(driver.tally))
    status = np.array(result.status, ndmin=1)
    if status[goal.baseline] == Status.NEVER_FINISHES:
        status[:] = Status.NEVER_FINISHES
    return Comparison(
        difference=difference,
        lower=lower,
        upper=upper,
        num_copies=driver.tally.count.copy(),
        status=status,
        evaluation=result,
        baseline=goal.baseline,
    )
