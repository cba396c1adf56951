"""Which runs a model needs: one, one for each mode, or those and one for the spike."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from lsirm_pymc.inference.approximate import sampler as approximate
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.evidence.curve import Curve, priors_cross
from lsirm_pymc.inference.evidence.level import levelled
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.mcmc.arrangements import Fitness
from lsirm_pymc.inference.mcmc.coordinates import ABOVE, BELOW, Limit
from lsirm_pymc.inference.mcmc.run import sample
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.store import Run, rooms
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.search import Findings, search
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.inference.modes.weigh import Modes, approximate_modes, sample_modes

_NEGLIGIBLE_SPIKE = 1e-4  # posterior mass that would not earn one draw
_SEARCH_SHARE = 0.3  # of the time, if that is limited
_CLEAR = 4.0  # SDs of log gamma between a clear map and the spike
_WINDOW = 30  # draws behind a changed model's fitness


@dataclass(frozen=True, eq=False)
class Sampled:
    """Runs by the name of their group, their weights, and the record of any search for modes."""

    runs: dict[str, Run]
    weights: list[float] = field(default_factory=lambda: [1.0])
    search: dict[str, Any] | None = None
    curve: Curve | None = None


def slab_of(target: ItemTarget) -> Limit:
    """Give the limit that keeps gamma where the slab's prior outweighs the spike's."""
    return Limit(target.slices["gamma"].start, ABOVE, priors_cross(target.description.priors))


def _fitness(target: Target) -> Fitness:
    """Choose how to tell a far worse arrangement, where modes cannot be weighed."""
    names = set(target.shapes)
    if isinstance(target, ItemTarget) and {"z", "w"} <= names and names & {"theta", "theta_raw"}:
        # The joint density would favour arrangements that pin the persons down.
        explorer = Explorer(MarginalPosterior(target), None)
        return Fitness(lambda draws, rng: explorer.height(draws[-_WINDOW:], rng), margin=30.0)
    return Fitness(lambda draws, rng: target.density(draws[-1])[0], margin=15.0)


def _weighed(findings: Findings, modes: Modes, alone: str) -> Sampled:
    """Name the modes' runs, and record the search. `alone` names the run if there is just one."""
    order = np.argsort([-mass.value for mass in modes.masses])
    masses = [modes.masses[k] for k in order]
    runs = [modes.runs[k] for k in order]
    record = {"starts": findings.starts, "complete": findings.complete}
    if len(runs) == 1 and runs[0].mode.any():
        return Sampled({alone: runs[0]})  # its chains parted, so the mass is of no one mode
    names = [f"mode_{k}" for k in range(len(runs))] if len(runs) > 1 else [alone]
    runs = [replace(run, mode=np.zeros_like(run.mode)) for run in runs]
    return Sampled(
        dict(zip(names, runs, strict=True)),
        softmax([mass.value for mass in masses]).tolist(),
        record | {"masses": masses, "dropped": modes.dropped},
    )


def _spike_is_negligible(curve: Curve, cut: float) -> bool:
    return curve.weight_above(cut) > 1 - _NEGLIGIBLE_SPIKE


def _with_spike(
    slab: Sampled, curve: Curve, cut: float, target: Target, settings: Settings
) -> Sampled:
    """Sample the spike side too, unless it is negligible."""
    if _spike_is_negligible(curve, cut):
        runs = {"posterior" if name == "slab" else name: run for name, run in slab.runs.items()}
        return replace(slab, runs=runs, curve=curve)
    below = Limit(target.slices["gamma"].start, BELOW, cut)
    runs = slab.runs | {"spike": sample(target, settings, below, fitness=None)}
    weight = curve.weight_above(cut)
    weights = [weight * share for share in slab.weights] + [1 - weight]
    return Sampled(runs, weights, slab.search, curve)


def _spike_and_slab(target: ItemTarget, settings: Settings) -> Sampled:
    """Find the slab's modes, trace the curve through the best, and sample both sides."""
    index = target.slices["gamma"].start
    slab_side = slab_of(target)
    explorer = Explorer(MarginalPosterior(target), slab_side)
    findings = search(explorer, settings.with_share(_SEARCH_SHARE))
    best = findings.candidates[0]
    log_gamma = best.points[:, index]
    clear = log_gamma.mean() - slab_side.value > _CLEAR * log_gamma.std()
    curve = trace_curve(target, settings.with_share(0.5), best.starts[0], rough=clear)

    # The cut stays clear of the modes' draws, since a rough curve may misplace its valley.
    cut = max(min(curve.cut(), log_gamma.mean() - _CLEAR * log_gamma.std()), slab_side.value)
    limit = replace(slab_side, value=cut)
    candidates = [x for x in findings.candidates if limit.allows(x.points).mean() > 0.5]
    share = 1.0 if _spike_is_negligible(curve, cut) else 0.5
    modes = sample_modes(explorer, candidates, limit, settings.with_share(share))
    if clear:
        curve = levelled(curve, cut, modes, target, settings)
    return _with_spike(_weighed(findings, modes, "slab"), curve, cut, target, settings)


def _unweighed(target: Target, settings: Settings) -> Sampled:
    """Sample a model with no map, or one whose marginal likelihood is out of reach."""
    if not target.spike_slab:
        return Sampled({"posterior": sample(target, settings, None, _fitness(target))})
    assert isinstance(target, ItemTarget)
    curve = trace_curve(target, settings)
    limit = Limit(target.slices["gamma"].start, ABOVE, curve.cut())
    share = 1.0 if _spike_is_negligible(curve, limit.value) else 0.5
    slab = sample(target, settings.with_share(share), limit, _fitness(target))
    return _with_spike(Sampled({"slab": slab}), curve, limit.value, target, settings)


def _starts_from_part(target: Target, settings: Settings) -> np.ndarray | None:
    """Fit some of a large table's persons, and give item parameters from each mode that counts."""
    size = approximate.LARGE // 8
    if not isinstance(target, ItemTarget) or target.n_shared > size:
        return None
    persons = size * len(target.design.data.persons) // (target.size - target.n_shared)
    if (part := target.part(persons, settings.rng)) is None:
        return None
    few = replace(settings, chains=max(2, settings.chains), draws=20, initvals=None)
    ends = [run.whole[:, -1, : target.n_shared] for run in sample_target(part, few).runs.values()]
    return np.concatenate(np.swapaxes(ends, 0, 1))


def _can_weigh(target: Target) -> bool:
    """Tell whether a model is a factory's own, with a map whose items fill its axes."""
    if not isinstance(target, ItemTarget) or "w" not in target.shapes or target.altered:
        return False
    items, ndim = target.shapes["w"]
    return items >= ndim


def sample_target(target: Target, settings: Settings) -> Sampled:
    """Make all the runs that a posterior takes."""
    by_nuts = settings.method == "nuts"
    large = target.size > approximate.LARGE
    if target.spike_slab:
        rooms(target, settings, copies=3)
    weighable = _can_weigh(target)
    if not by_nuts and (large or not weighable):
        starts = _starts_from_part(target, settings) if large else None
        with approximate.ApproximateSampler(target, settings, starts) as sampler:
            sampler.fitness = None if large else _fitness(target)
            return Sampled({"posterior": sampler.run()})
    if not weighable:
        return _unweighed(target, settings)

    assert isinstance(target, ItemTarget)
    if target.spike_slab:
        return _spike_and_slab(target, settings)
    explorer = Explorer(MarginalPosterior(target), None)
    findings = search(explorer, settings.with_share(_SEARCH_SHARE))
    if by_nuts:
        modes = sample_modes(explorer, findings.candidates, None, settings)
    else:
        modes = approximate_modes(explorer, findings.candidates, settings)
    return _weighed(findings, modes, "posterior")
