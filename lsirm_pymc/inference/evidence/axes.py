"""Choosing the number of axes, by how well cheap fits predict new persons.

An axis earns its place with a clear gain that is a large share of the map's. On real data, small
gains go on for ever, so a small one counts only if the next axis brings none.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.approximate.sampler import TUNE, ApproximateSampler
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.gains import SMALLEST_GAIN, gain_of, is_clear
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.orientation import align_points
from lsirm_pymc.inference.modes.search import search
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.inference.routes import slab_of
from lsirm_pymc.kernel.marginal.quadrature import by_draw, evenly_spaced

FEWEST_AXES = 2
MOST_AXES = 6
LARGE_SHARE = 0.08  # of all that the map gains
_SMALL_SHARE = 0.02

_DRAWS = 100
_NOISE = 3.0


class Gain(NamedTuple):
    """What the axis numbered `ndim` adds to the log predictive density of new persons.

    `share` is its part in all that a map with so many axes gains over none.
    """

    ndim: int
    gain: float
    se: float
    share: float

    @property
    def is_clear(self) -> bool:
        """Whether the gain is more than chance."""
        return is_clear(self.gain, self.se)

    @property
    def is_large(self) -> bool:
        """Whether the gain earns the axis its place, whatever follows."""
        return self.is_clear and self.share >= LARGE_SHARE

    @property
    def is_small(self) -> bool:
        """Whether the gain earns the axis its place only if it is the last."""
        return self.is_clear and _SMALL_SHARE <= self.share < LARGE_SHARE


def _cheap_draws(posterior: MarginalPosterior, settings: Settings) -> Array:
    """Give Langevin draws of the item parameters, from the best mode that a brief search finds."""
    target = posterior.target
    if not target.form.ndim:
        short = replace(settings, method="approximate", draws=_DRAWS, tune=TUNE, chains=2)
        with ApproximateSampler(target, replace(short, deadline=np.inf)) as sampler:
            sampler.slowing = 1.0  # as in the search, with whose draws these are compared
            return np.concatenate(sampler.run().draws[..., : target.n_shared])
    explorer = Explorer(posterior, slab_of(target) if target.spike_slab else None)
    points = search(explorer, settings, brief=True).candidates[0].points
    align_points(target, points)
    return points


def predictive(model: pm.Model, settings: Settings) -> Array:
    """Estimate by WAIC how well each person's row would be predicted if they were new."""
    posterior = MarginalPosterior(ItemTarget(model))
    points = _cheap_draws(posterior, settings)
    sides = list(posterior.sides(points[evenly_spaced(len(points), _DRAWS)]))
    values, noise = by_draw(posterior.likelihood, sides, _NOISE, settings.cores, settings.rng)
    return logsumexp(values, axis=0, b=1 / len(values)) - (values.var(axis=0, ddof=1) - noise)


def gains_by_axis(predicted: Callable[[int, Settings], Array], settings: Settings) -> list[Gain]:
    """Try one axis more at a time, from the third, until the choice is made or time runs out.

    `predicted` gives what `predictive` does for a number of axes, of which 0 is no map.
    """
    gains: list[Gain] = []
    with threadpool_limits(1):
        before = predicted(FEWEST_AXES, settings)
        without = predicted(0, settings)
        while not is_settled(gains) and not settings.out_of_time:
            ndim = FEWEST_AXES + len(gains) + 1
            now = predicted(ndim, settings)
            gain, se = gain_of(now - before)
            share = gain / max((now - without).sum(), gain, SMALLEST_GAIN)
            gains.append(Gain(ndim, gain, se, float(share)))
            before = now
    return gains


def is_settled(gains: list[Gain]) -> bool:
    """Tell whether no further axis need be tried."""
    others = [gain for gain in gains if not gain.is_large]
    waiting = not others or (len(others) == 1 and others[0].is_small)
    return not waiting or FEWEST_AXES + len(gains) == MOST_AXES


def chosen_ndim(gains: list[Gain], has_waves: bool = False) -> int:
    """Count the axes that earned their place.

    With waves the gains are those of a simpler model, of one wave, so a small one never counts.
    """
    large = len(list(takewhile(lambda gain: gain.is_large, gains)))
    rest = gains[large:]
    ends_small = len(rest) == 2 and rest[0].is_small and not rest[1].is_clear
    return FEWEST_AXES + large + (ends_small and not has_waves)
