"""The options that other functions pass on to `fit`."""

from typing import TypedDict

from lsirm_pymc.core.aliases import Seed
from lsirm_pymc.inference.mcmc.settings import InitialValues
from lsirm_pymc.workers import Scheduler


class Sampling(TypedDict, total=False):
    """How long and how carefully to sample."""

    draws: int | None
    tune: int | None
    chains: int | None
    target_accept: float


class FitOptions(Sampling, total=False):
    """All options of `fit` but its limit on time."""

    method: str
    cores: int | None
    random_seed: Seed
    progressbar: bool
    initvals: InitialValues
    backend: str
    scheduler: Scheduler


class TimedFitOptions(FitOptions, total=False):
    """All options of `fit`."""

    max_time: float | None
