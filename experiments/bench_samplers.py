"""Each sampler beside what it replaces. Times are CPU seconds, compilation apart."""

import functools
import time
from collections.abc import Callable
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np

import jaxmdp
from experiments import common

KEY = jax.random.key(0)
EPISODES = {"CartPole-v1": 1024, "Acrobot-v1": 256, "Breakout-MinAtar": 256}
LISTED = [
    ("inventory", {"shelf_life": 3}, 0.005),
    ("garnet", {"states": 1024}, 0.005),
]


def cpu_times(runs: list[Callable[[], Any]], repeats: int) -> tuple[list[Any], Any]:
    """Results and least times. The runs take turns, since a machine's pace drifts."""

    def seconds(run: Callable[[], Any]) -> float:
        start = time.process_time()
        jax.block_until_ready(run())
        return time.process_time() - start

    results = jax.block_until_ready([run() for run in runs])
    return results, np.min(
        [list(map(seconds, runs)) for _ in range(repeats)], 0
    ).tolist()


def usual_rollouts(
    game: Any, params: Any, policies: Any, count: int, whole: bool, key: jax.Array
) -> Any:
    """Vmapped episodes, 256 at a time: to their limit if `whole`, or their end."""

    def play(key: jax.Array, weights: Any) -> Any:
        def going(run: Any) -> Any:
            return run[0] < params.max_steps_in_episode if whole else run[-1]

        def move(run: Any) -> Any:
            steps, seen, state, earned, alive = run
            mine, theirs = jax.random.split(jax.random.fold_in(key, steps + 1))
            action = policies.act(mine, seen, weights)
            seen, state, reward, *ends, _ = game.step(theirs, state, action, params)
            return (
                steps + 1,
                seen,
                state,
                earned + alive * reward,
                alive & ~(ends[0] | ends[1]),
            )

        first = (0, *game.reset(jax.random.fold_in(key, 0), params), 0.0, True)
        return jax.lax.while_loop(going, move, first)[3]

    def block(keys: jax.Array) -> Any:
        return jax.vmap(lambda w: jax.vmap(play, (0, None))(keys, w))(policies.weights)

    return jax.lax.map(
        block, jax.random.split(key, (-(-count // 256), min(count, 256)))
    )


def on_gymnax(name: str, count: int, networks: int) -> list[Any]:
    game, params = gymnax.make(name)
    shapes = [
        (np.prod(game.observation_space(params).shape), 32),
        (32, game.num_actions),
    ]
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=(networks, *shape)) for shape in shapes]
    weights[0] /= shapes[0][0] ** 0.5

    def act(key: jax.Array, seen: jax.Array, layers: Any) -> jax.Array:
        return jax.random.categorical(
            key, jnp.tanh(seen.ravel() @ layers[0]) @ layers[1]
        )

    policies = jaxmdp.Policies(act, list(map(jnp.asarray, weights)))
    env = jaxmdp.io.from_gymnax(game, params)

    def estimate(key: jax.Array) -> Any:
        options: dict[str, Any] = {"num_copies": count, "guarantee": "asymptotic"}
        return jaxmdp.estimate(key, env, policies, **options)

    usual = [
        jax.jit(functools.partial(usual_rollouts, game, params, policies, count, whole))
        for whole in (True, False)
    ]
    runs = [estimate, jax.jit(estimate), *usual]
    seconds = cpu_times([functools.partial(run, KEY) for run in runs], 5)[1]
    return [name, count, *seconds, min(seconds[2:]) / seconds[1]]


def on_listed(name: str, options: dict[str, Any], share: float) -> list[Any]:
    problem = jaxmdp.zoo.make(name, **options)
    task = KEY, problem.mdp, problem.policies[-8:]
    epsilon = share * float(np.ptp(problem.mdp.reward_range))
    run = functools.partial(jaxmdp.evaluate, *task, epsilon=epsilon)
    runs = [run, functools.partial(run, sampler="cftp")]
    (auto, exact), (seconds, slow) = cpu_times(runs, 1)
    calls = float(exact.num_steps.sum() / auto.num_steps.sum())
    return [
        name,
        problem.mdp.num_states,
        auto.sampler,
        seconds,
        slow,
        slow / seconds,
        calls,
    ]


def main(arguments: list[str] | None = None) -> None:
    options = common.parser(__doc__).parse_args(arguments)
    episodes, listed, networks = EPISODES, LISTED, 16
    if options.quick:
        episodes, listed, networks = {"CartPole-v1": 8}, [("two-state", {}, 0.1)], 2
    print(common.hardware())
    common.print_table(
        [
            "Task",
            "Episodes",
            "estimate, s",
            "Under jit, s",
            "Fixed length, s",
            "While loop, s",
            "Ratio under jit",
        ],
        (on_gymnax(*pair, networks) for pair in episodes.items()),
    )
    common.print_table(
        ["Problem", "States", "auto chose", "auto, s", "cftp, s", "Ratio", "In calls"],
        (on_listed(*task) for task in listed),
    )


if __name__ == "__main__":
    main()
