"""Which runs a model needs: one, one for each mode, or those and one for the spike."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.approximate import sampler as approximate
from lsirm_pymc.inference.approximate.on_marginal import sample_on_marginal
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.target import Target
from lsirm_pymc.inference.evidence.curve import Curve, priors_cross
from lsirm_pymc.inference.evidence.level import levelled
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.mcmc.coordinates import ABOVE, BELOW, Limit
from lsirm_pymc.inference.mcmc.fitness import fitness_of
from lsirm_pymc.inference.mcmc.run import sample
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.store import capacity
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.search import Findings, search
from lsirm_pymc.inference.modes.visits import Explorer
from lsirm_pymc.inference.modes.weigh import Modes, approximate_modes, sample_modes
from lsirm_pymc.results.record import Search
from lsirm_pymc.results.run import Run

_NEGLIGIBLE_SPIKE = 1e-4  # posterior mass that would not earn one draw
_SEARCH_SHARE = 0.3  # of the time, if that is limited
_CLEAR = 4.0  # SDs of log gamma between a clear map and the spike


@dataclass(frozen=True, eq=False)
class Sampled:
    """Runs by the name of their group, their weights, and the record of any search for modes."""

    runs: dict[str, Run]
    weights: list[float] = field(default_factory=lambda: [1.0])
    search: Search | None = None
    curve: Curve | None = None
    on_marginal: bool = False


def slab_of(target: ItemTarget) -> Limit:
    """Give the limit that keeps gamma where the slab's prior outweighs the spike's."""
    return Limit(target.slices["gamma"].start, ABOVE, priors_cross(target.form.priors))


def _weighed(findings: Findings, modes: Modes, alone: str) -> Sampled:
    """Name the modes' runs, and record the search. `alone` names the run if there is just one."""
    order = np.argsort([-mass.value for mass in modes.masses])
    masses = [modes.masses[k] for k in order]
    runs = [modes.runs[k] for k in order]
    if len(runs) == 1 and runs[0].mode.any():
        return Sampled({alone: runs[0]})  # its chains parted, so the mass is of no one mode
    names = [f"mode_{k}" for k in range(len(runs))] if len(runs) > 1 else [alone]
    runs = [replace(run, mode=np.zeros_like(run.mode)) for run in runs]
    return Sampled(
        dict(zip(names, runs, strict=True)),
        softmax([mass.value for mass in masses]).tolist(),
        Search(findings.starts, findings.complete, masses, modes.dropped),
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
    if not (isinstance(target, ItemTarget) and target.spike_slab):
        return Sampled({"posterior": sample(target, settings, None, fitness_of(target))})
    curve = trace_curve(target, settings)
    limit = Limit(target.slices["gamma"].start, ABOVE, curve.cut())
    share = 1.0 if _spike_is_negligible(curve, limit.value) else 0.5
    slab = sample(target, settings.with_share(share), limit, fitness_of(target))
    return _with_spike(Sampled({"slab": slab}), curve, limit.value, target, settings)


def _starts_from_part(target: Target, settings: Settings) -> list[Array]:
    """Fit some of a large table's persons, and give item parameters from each mode that counts."""
    size = approximate.LARGE // 8
    if not isinstance(target, ItemTarget) or target.n_shared > size:
        return []
    persons = size * len(target.design.data.persons) // (target.size - target.n_shared)
    if (part := target.part(persons, settings.rng)) is None:
        return []
    few = replace(settings, chains=max(2, settings.chains), draws=20, initvals=None)
    runs = sample_target(part, few).runs.values()
    return [run.with_persons[:, -1, : target.n_shared] for run in runs]


def _large(target: Target, settings: Settings) -> Sampled:
    """Approximate a large table's posterior on the marginal likelihood, or else by Langevin."""
    by_mode = _starts_from_part(target, settings)
    if len(by_mode) == 1 and isinstance(target, ItemTarget):
        run = sample_on_marginal(target, by_mode[0][0], settings)
        if run is not None:
            return Sampled({"posterior": run}, on_marginal=True)
    starts = np.concatenate(np.swapaxes(by_mode, 0, 1)) if by_mode else None
    with approximate.ApproximateSampler(target, settings, starts) as sampler:
        return Sampled({"posterior": sampler.run()})


def can_weigh(target: Target) -> bool:
    """Tell whether a model has a map whose modes can be weighed.

    The persons must integrate out, and the orientation of the items' own positions too.
    """
    if not isinstance(target, ItemTarget) or not target.is_free("w") or "extra" in target.inputs:
        return False
    if target.spike_slab and not target.can_rebuild:  # the Bayes factor takes it without its map
        return False
    if len(target.design.data.items) < target.form.ndim or target.normal_persons is None:
        return False
    positions = {target.inputs["z"].name, target.inputs["w"].name}
    return target.turning.exact and set(target.turning.variables) == positions


def sample_target(target: Target, settings: Settings) -> Sampled:
    """Make all the runs that a posterior takes."""
    by_nuts = settings.method == "nuts"
    if target.spike_slab:
        capacity(target, settings, copies=3)
    if not by_nuts and target.size > approximate.LARGE:
        return _large(target, settings)
    if not by_nuts and not can_weigh(target):
        with approximate.ApproximateSampler(target, settings) as sampler:
            sampler.fitness = fitness_of(target)
            return Sampled({"posterior": sampler.run()})
    if not (isinstance(target, ItemTarget) and can_weigh(target)):
        return _unweighed(target, settings)

    if target.spike_slab:
        return _spike_and_slab(target, settings)
    explorer = Explorer(MarginalPosterior(target), None)
    findings = search(explorer, settings.with_share(_SEARCH_SHARE))
    if by_nuts:
        modes = sample_modes(explorer, findings.candidates, None, settings)
    else:
        modes = approximate_modes(explorer, findings.candidates, settings)
    return _weighed(findings, modes, "posterior")
