"""The evidence for a clear map, from the masses of its modes.

Path sampling must pass through every arrangement that the map takes as gamma grows. Where it
changes from one to another, a chain can stay behind in the old, and its error does not show that.
The masses need no path: the Bayes factor is that of the modes over that of the model with no map.
"""

from dataclasses import replace

import numpy as np

from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.curve import Curve, Level
from lsirm_pymc.inference.evidence.weight import Weight
from lsirm_pymc.inference.mcmc.run import sample
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.local import LocalPosterior
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.mass import Mass
from lsirm_pymc.inference.modes.regions import everywhere
from lsirm_pymc.inference.modes.weigh import Modes
from lsirm_pymc.models.registry import item_model

_DRAWS = 300
_TUNE = 150
_CHAINS = 2
_PRECISE = 0.12  # the error of each log mass to aim for, or else
_PRECISE_SHARE = 0.002  # this share of the log Bayes factor
_GOOD_ENOUGH = 0.3


def _mass_without_map(target: ItemTarget, settings: Settings) -> Mass:
    """Weigh the model without a map, from draws of the model with one at gamma = 0."""
    short = replace(
        settings,
        method="nuts",
        draws=_DRAWS,
        tune=_TUNE,
        chains=_CHAINS,
        deadline=np.inf,
        initvals=None,
    )
    at_zero = Weight(target).held_at(0)
    draws = np.concatenate(sample(target, short, at_zero, fitness=None).draws)
    without_map = item_model(target.blueprint.description.name).without_map()
    model = without_map.build(target.design.data, replace(target.form, ndim=0, gamma=0.0))
    posterior = MarginalPosterior(ItemTarget(model, target.fitted_to))
    points = np.hstack([draws[:, target.slices[name]] for name in posterior.names])
    local = LocalPosterior(posterior, points, settings.rng)
    return Mass(local, everywhere, 0.5, settings)


def levelled(
    curve: Curve, cut: float, modes: Modes, target: ItemTarget, settings: Settings
) -> Curve:
    """Give a rough curve its level, from the modes that were sampled above log gamma = `cut`."""
    without = _mass_without_map(target, settings)
    wanted = max(_PRECISE, _PRECISE_SHARE * abs(modes.total().value - without.estimate.value))
    for measure in (without, *modes.measures):
        measure.refine_to(wanted, settings.deadline)
    total = modes.total()
    error = float(np.hypot(total.error, without.estimate.error))
    level = Level(cut, total.value - without.estimate.value, error)

    # With thousands of item parameters the bridge can be the rougher of the two.
    by_path = curve.level_at(cut)
    agree = abs(level.value - by_path.value) < 2 * level.error
    if agree and level.error > max(_GOOD_ENOUGH, 3 * by_path.error):
        return curve
    return replace(curve, level=level)
