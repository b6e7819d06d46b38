"""The two kinds of expert: known features, or one that is asked for actions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmdp._src.apprenticeship.dynamics import Dynamics
from jaxmdp._src.apprenticeship.mixture import features_of, mean_features
from jaxmdp._src.apprenticeship.occupancy import rounding_error
from jaxmdp._src.base.pytrees import STATIC, record
from jaxmdp._src.base.status import Status
from jaxmdp._src.gradients import meeting
from jaxmdp._src.models.mdp import MDP
from jaxmdp._src.samplers.cftp.sample import sample


@record
class KnownExpert:
    """Algorithm 2's expert: its long-run features `[F]`."""

    features: Array

    def means(self, dynamics: Dynamics, features: Array) -> tuple[Array, float]:
        """The expert's features `[F]`, and their relative error."""
        return self.features, 0.0

    def difference(
        self, key: Array, features: Array, actions: Array, shares: Array
    ) -> tuple[Array, Array]:
        """A policy's features `[F]` less the expert's, and a status.

        The policy takes `actions` `[S]`, and spends `shares` `[S]` of its time in each
        state.
        """
        taken = actions[:, None] == jnp.arange(features.shape[1])
        by_pair = shares[:, None] * (taken if features.shape[1] > 1 else 1)
        return mean_features(by_pair, features) - self.features, jnp.int32(Status.OK)

    def status(self, key: Array) -> Array:
        """Whether `difference` can be trusted, beyond what it reports itself."""
        return jnp.array(Status.OK, jnp.int32)


@record
class AskedExpert:
    """Algorithm 3's expert: probabilities `[S, A]`, or `(key, state) -> action`."""

    mdp: MDP
    policy: Any
    max_depth: Array
    num_samples: int = dataclasses.field(metadata=STATIC)

    def means(self, dynamics: Dynamics, features: Array) -> tuple[Array, float]:
        """As for `KnownExpert`, or NaN for a function. Only the gap reads them."""
        if callable(self.policy):
            return jnp.full(features.shape[2], jnp.nan), 0.0
        return features_of(dynamics, self.policy, features), rounding_error(dynamics)

    def difference(
        self, key: Array, features: Array, actions: Array, shares: Array
    ) -> tuple[Array, Array]:
        """An unbiased estimate of `KnownExpert.difference`, by Lemma 7.

        The policy gives the state and one first action. The expert gives the other,
        and then drives both runs until they meet.
        """
        state_key, action_key, pair_key = jax.random.split(key, 3)
        state = jax.random.categorical(
            state_key, jnp.log(shares), shape=(self.num_samples,)
        )
        other, fault = meeting.draw_actions(action_key, self.mdp, self.policy, state)
        shape = (self.mdp.num_states, self.mdp.num_actions, features.shape[2])
        differences, status = meeting.coupled_difference(
            pair_key,
            self.mdp,
            self.policy,
            state,
            actions[state],
            other,
            payoff=jnp.broadcast_to(features, shape),
            max_depth=self.max_depth,
        )
        return differences.mean(0), jnp.maximum(fault, status).max()

    def status(self, key: Array) -> Array:
        """For a function, `DEPTH_EXCEEDED` unless its runs from all states merge.

        In a second closed class of the expert's, pairs of runs can still meet. They
        then measure the policy against that class, and there is no gap to show it.
        """
        if not callable(self.policy):
            return jnp.array(Status.OK, jnp.int32)
        chain = MDP(
            _follow,
            self,
            num_states=self.mdp.num_states,
            num_actions=1,
            reward_range=(0.0, 1.0),
            state_mask=self.mdp.state_mask,
        )
        only = np.zeros(chain.num_states, np.int32)
        return sample(key, chain, only, num_copies=1, max_depth=self.max_depth).status[
            0
        ]


def _follow(
    key: Array, state: Array, _: Array, expert: AskedExpert
) -> tuple[Array, float]:
    action_key, move_key = jax.random.split(key)
    action, _ = meeting.draw_actions(action_key, expert.mdp, expert.policy, state[None])
    return expert.mdp.step(move_key, state, action[0], expert.mdp.params)[0], 0.0
