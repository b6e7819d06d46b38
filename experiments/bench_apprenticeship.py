"""mwal beside a NumPy loop of the published algorithm, and the linear program."""

import functools
import itertools
import math
import time

import jax
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

import jaxmdp
from experiments import common
from experiments.apprenticeship import random_game
from jaxmdp._src.apprenticeship.program import linear_program
from jaxmdp._src.models.matrices import ChainBuilder
from jaxmdp.apprenticeship import mwal, published_counts

EPSILON = 0.05
GAP = EPSILON / 3


def gridworld(size):
    problem = jaxmdp.zoo.make("gridworld", size=size, regions=16)
    expert = problem.policies[problem.policy_names.index("noise-85")]
    return game(problem.table(), problem.features, expert)


def dense_model(states):
    """Random and dense, with 8 actions and 16 features, against a uniform expert."""
    rng = np.random.default_rng(0)
    table = rng.dirichlet(np.full(states, 0.1), (states, 8))
    mdp = jaxmdp.tabular(table, np.zeros(states))
    features = np.eye(16)[np.arange(states) % 16]
    return game(mdp, features, np.full((states, 8), 1 / 8))


def game(mdp, features, expert):
    return mdp, features, jaxmdp.exact.evaluate(mdp, expert).stationary @ features


class PolicyIteration:
    """Warm-started. One sparse factorisation gives a policy's bias and its law."""

    def __init__(self, mdp):
        self.states, self.actions = mdp.num_states, mdp.num_actions
        self.moves = ChainBuilder(mdp).rows[: mdp.action_mask.size]
        self.every = np.arange(self.states)
        self.adopt(np.zeros(self.states, int))

    def adopt(self, policy):
        chain = self.moves[self.every * self.actions + policy]
        system = (sparse.eye_array(self.states) - chain).tocsc()
        # The last state's bias is 0, so its column is free to stand for the gain.
        system = sparse.hstack([system[:, :-1], np.ones((self.states, 1))], "csc")
        self.policy, self.factors = policy, splu(system)
        self.law = self.factors.solve(1.0 * (self.every == self.states - 1), "T")

    def respond(self, rewards):
        """The best response's stationary law, and its gain."""
        for _ in range(100):
            bias = self.factors.solve(rewards)
            gain, bias[-1] = bias[-1], 0
            values = (self.moves @ bias).reshape(self.states, self.actions)
            better = values.max(1) > values[self.every, self.policy] + 1e-6
            if not better.any():
                break
            self.adopt(np.where(better, values.argmax(1), self.policy))
        return self.law, gain


def published_gaps(mdp, features, means):
    """Algorithm 2 at Theorem 8's rate. Yields the gap after each round."""
    count = len(means)
    beta = math.sqrt(math.log(count) / published_counts(count, epsilon=EPSILON)[0])
    planner, weights = PolicyIteration(mdp), np.full(count, 1 / count)
    total, upper = np.zeros(count), math.inf
    for rounds in itertools.count(1):
        law, gain = planner.respond(features @ weights)
        difference = law @ features - means
        total, upper = total + difference, min(upper, gain - weights @ means)
        weights *= np.exp(-beta * (difference + 1) / 2)
        weights /= weights.sum()
        yield upper - total.min() / rounds


def time_numpy(problem, timed_rounds):
    """Rounds and seconds: for Theorem 8's count, extrapolated, and up to `GAP`."""
    gaps, began = published_gaps(*problem), time.perf_counter()
    rounds = next(n for n, gap in enumerate(gaps, 1) if gap <= GAP)
    stopped = time.perf_counter() - began
    more = sum(1 for _ in itertools.islice(gaps, timed_rounds))
    each = (time.perf_counter() - began - stopped) / more
    prescribed = published_counts(len(problem[2]), epsilon=EPSILON)[0]
    return (prescribed, stopped + each * (prescribed - rounds)), (rounds, stopped)


def time_mwal(mdp, features, means, gap=GAP):
    """The rounds, and the seconds of a warm call and of the first."""

    def run():
        key = jax.random.key(0)
        return mwal(key, mdp, features, means, num_rounds=2000, epsilon=gap)

    began = time.perf_counter()
    found = jax.block_until_ready(run())
    first = time.perf_counter() - began
    if not found.gap <= gap:
        raise RuntimeError(f"mwal stopped at a gap of {found.gap}")
    return int(found.num_rounds), common.best_time(run, 2), first


def against_numpy(name, problem, timed_rounds):
    rounds, warm, first = time_mwal(*problem)
    published, stopped = time_numpy(problem, timed_rounds)
    for method, (count, seconds) in {
        f"NumPy, as published (extrapolated from {timed_rounds:,} rounds)": published,
        "NumPy, published rate, stopped by the gap": stopped,
        "mwal, first call, with compilation": (rounds, first),
        "mwal": (rounds, warm),
    }.items():
        yield name, method, f"{count:,}", seconds, seconds / warm


def against_program(name, problem, gap):
    mdp, features, means = problem
    rounds, warm, _ = time_mwal(*problem, gap)
    by_pair = np.repeat(features[:, None], mdp.num_actions, 1)
    began = time.perf_counter()
    linear_program(mdp, by_pair, means)
    exact = time.perf_counter() - began
    winner = "mwal" if warm < exact else "program"
    ratio = max(warm / exact, exact / warm)
    verdict = f"{winner}, {ratio:.1f}x"
    return name, f"{mdp.num_states:,}", gap, rounds, warm, exact, verdict


def closed_classes(states=128):
    """Dense tables of one size: a connected one, then three with closed classes."""
    rng = np.random.default_rng(0)
    connected = rng.dirichlet(np.full(states, 0.3), (states, 4))
    block = np.arange(states) % 4
    blocks = connected * (block[:, None] == block)[:, None]
    blocks[0] = block == np.arange(4)[:, None]
    blocks[..., 0] = 0
    tables = {"connected": connected, "four blocks": blocks}
    for name, scale in (("two traps", 1), ("two traps, seldom entered", 0.1)):
        tables[name] = table = connected.copy()
        table[..., -2:] *= scale
        table[-2:] = np.eye(states)[-2:, None]
    features, seconds = rng.random((states, 5)), []
    for name, table in tables.items():
        mdp = jaxmdp.tabular(table / table.sum(2, keepdims=True), np.zeros(states))
        problem = game(mdp, features, np.full((states, 4), 0.25))
        run = functools.partial(mwal, jax.random.key(0), *problem, num_rounds=50)
        seconds.append(common.best_time(run))
        yield name, float(run().gap), seconds[-1], seconds[-1] / seconds[0]


def main(arguments: list[str] | None = None) -> None:
    quick = common.parser(__doc__).parse_args(arguments).quick
    print(common.hardware())
    rows = list(against_numpy("gridworld", gridworld(16), 10 if quick else 1000))
    if not quick:
        mdp, features, _, means = random_game(0)
        rows += against_numpy("random", (mdp, features, means), 20_000)
    common.print_table(("Model", "Method", "Rounds", "Seconds", "Times mwal's"), rows)
    cases = [("gridworld", gridworld, size, GAP) for size in (16, 32, 64)]
    # On these, one best response is already within GAP.
    cases += [("dense", dense_model, states, 0.001) for states in (32, 128, 384)]
    common.print_table(
        ("Model", "States", "Gap", "Rounds", "mwal, s", "Linear program, s", "Winner"),
        (
            against_program(name, make(size), gap)
            for name, make, size, gap in cases[: 1 if quick else None]
        ),
    )
    if not quick:
        header = ("Table", "Gap after 50 rounds", "Seconds", "Times the connected's")
        common.print_table(header, closed_classes())


if __name__ == "__main__":
    main()
