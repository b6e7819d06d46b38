"""Doing at least as well as an expert, whatever the reward is."""

from jaxmdp._src.apprenticeship.candidates import CandidateMixture, mwal_over
from jaxmdp._src.apprenticeship.features import FeatureEstimate, estimate_features
from jaxmdp._src.apprenticeship.game import GameSolution, solve_game
from jaxmdp._src.apprenticeship.hedge import HedgeRun, hedge
from jaxmdp._src.apprenticeship.logs import logged_features
from jaxmdp._src.apprenticeship.mixture import Mixture
from jaxmdp._src.apprenticeship.mwal import mwal, mwal_generative, published_counts

__all__ = [
    "CandidateMixture",
    "FeatureEstimate",
    "GameSolution",
    "HedgeRun",
    "Mixture",
    "estimate_features",
    "hedge",
    "logged_features",
    "mwal",
    "mwal_generative",
    "mwal_over",
    "published_counts",
    "solve_game",
]
