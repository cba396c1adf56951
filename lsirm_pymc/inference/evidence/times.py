"""The evidence for a map of the answers and for one of their times, each given the other's."""

from dataclasses import replace

import numpy as np

from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.evidence.curve import Curve
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.evidence.weight import TimeWeight, Weight
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.sampled import Sampled
from lsirm_pymc.results.run import Run

_CLEAR = 6.0  # SDs between a gamma and 0, from which a rough curve will do


def _curve(weight: Weight, run: Run, settings: Settings) -> Curve:
    """Trace a curve from a run's draw in which the gamma is large."""
    vectors = np.concatenate(run.with_persons)
    sizes = np.array([weight.size_in(vector) for vector in vectors])
    start = vectors[np.argsort(sizes)[3 * len(sizes) // 4]].astype(float)
    return trace_curve(weight, settings, start, rough=sizes.mean() > _CLEAR * sizes.std())


def with_both_verdicts(sampled: Sampled, target: ItemTarget, settings: Settings) -> Sampled:
    """Add a curve for each gamma.

    That of the times runs along the likelier sign. The other sign adds its share of the posterior.
    """
    runs = list(sampled.runs.values())
    sampled = replace(sampled, curve=_curve(Weight(target), runs[0], settings.with_share(0.5)))
    if "time_gamma" not in target.slices:
        return sampled
    gammas = [target.view(run.draws, "time_gamma") for run in runs]
    sign = 1.0 if np.median(gammas[0]) > 0 else -1.0
    share = np.dot(sampled.weights, [np.mean(sign * gamma > 0) for gamma in gammas])
    curve = _curve(TimeWeight(target, sign), runs[0], settings)
    return replace(sampled, time_curve=replace(curve, both_signs=0.5 / share))
