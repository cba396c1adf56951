"""Starting points, and the pilot run from which the sampler's coordinates are learned."""

from collections.abc import Mapping
from contextlib import ExitStack

import numpy as np

from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.mcmc.chain import Chain
from lsirm_pymc.inference.mcmc.coordinates import Coordinates, Limit
from lsirm_pymc.inference.mcmc.settings import Settings

_JITTER = 0.3
_PILOT_DEPTH = 6  # untuned trees would be far deeper, to no purpose


def split_tune(tune: int) -> tuple[int, int, int]:
    """Share the warm-up between the pilot's tuning, the pilot's draws and the final tuning."""
    return 3 * tune // 10, tune // 6, tune - 3 * tune // 10 - tune // 6


def starting_points(target: Target, settings: Settings) -> np.ndarray:
    """Scatter the chains near the origin, so that each finds an arrangement by itself."""
    starts = target.centre + settings.rng.normal(0, _JITTER, (settings.chains, target.size))
    given = settings.initvals or {}
    if isinstance(given, Mapping):
        given = [given for _ in starts]
    if len(given) != settings.chains:
        raise ValueError(f"initvals has {len(given)} entries for {settings.chains} chains.")
    for start, values in zip(starts, given, strict=True):
        for name, value in values.items():
            place = target.view(start, name)
            place[...] = target.unconstrained(name, value)
    if not np.isfinite(target.density(starts[0])[0]):
        problem = "The log posterior is not finite at the starting point."
        remedy = "Check the model with model.debug(), or pass initvals=."
        raise ValueError(" ".join([problem, *target.requirements, remedy]))
    return starts


def pilot(
    target: Target, settings: Settings, limit: Limit | None, starts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Run short chains. Return where they stand, and their (chain, draw, coordinate) draws.

    There are no draws if time ran out.
    """
    tune, length, _ = split_tune(settings.tune)
    draws = np.empty((settings.chains, length, target.size))
    starts = starting_points(target, settings) if starts is None else starts
    plain = Coordinates.plain(target, limit)
    with ExitStack() as stack:
        chains = [
            stack.enter_context(
                Chain(
                    plain,
                    start,
                    store.__setitem__,
                    tune,
                    length,
                    settings.seed(),
                    maxdepth=_PILOT_DEPTH,
                )
            )
            for start, store in zip(starts, draws, strict=True)
        ]
        finished = settings.advance(chains, length, "Finding the map")
    return np.array([chain.position for chain in chains]), draws if finished else draws[:, :0]
