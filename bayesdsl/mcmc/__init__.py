"""Samplers, their tuning, the choice among them, and the rule for when to stop."""

from bayesdsl.mcmc.blackbox import BlackBox
from bayesdsl.mcmc.context import Progress
from bayesdsl.mcmc.diagnostics import Diagnostics, diagnose, effective_size
from bayesdsl.mcmc.engine import Sampled, sample
from bayesdsl.mcmc.settings import SAMPLERS, Settings
from bayesdsl.mcmc.target import Target

__all__ = [
    "SAMPLERS",
    "BlackBox",
    "Diagnostics",
    "Progress",
    "Sampled",
    "Settings",
    "Target",
    "diagnose",
    "effective_size",
    "sample",
]
