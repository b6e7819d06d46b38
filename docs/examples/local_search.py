"""Local search on one stored D, with an interval that holds for whatever it finds."""

import numpy as np

import jaxmdp

WEAR_LEVELS = 6
WORN_OUT = WEAR_LEVELS - 1
RUN, REPLACE = 0, 1


def machine(rng: np.random.Generator, wear: int, action: int) -> tuple[int, float]:
    """A machine earns less as it wears, and nothing while it is being replaced."""
    if action == REPLACE or wear == WORN_OUT:
        return 0, 0.0
    return wear + int(rng.random() < 0.3), 1 - wear / WORN_OUT


def main() -> tuple[np.ndarray, jaxmdp.Evaluation]:
    matrix = jaxmdp.SampleMatrix(
        machine, num_states=WEAR_LEVELS, num_actions=2, reward_range=(0, 1)
    )
    policy = np.full(WEAR_LEVELS, RUN)
    changes = np.eye(WEAR_LEVELS, k=-1, dtype=int)
    seen = set()
    while tuple(policy) not in seen:
        seen.add(tuple(policy))
        neighbours = policy ^ changes  # The first is the policy itself.
        # These policies depend on earlier results, which only all_policies allows.
        result = matrix.evaluate(neighbours, epsilon=0.04, all_policies=True)
        policy = neighbours[result.gain.argmax()]
        print(f"{policy} gains {result.gain.max():.3f}; {matrix.num_calls:,} calls")
    result = matrix.evaluate(policy, epsilon=0.04, all_policies=True)
    print(
        f"with 95% confidence its gain is in [{result.lower:.3f}, {result.upper:.3f}]"
    )
    return policy, result


if __name__ == "__main__":
    main()
