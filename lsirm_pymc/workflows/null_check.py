"""`null_check`: how often a map would be claimed where there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.stats import binomtest

from lsirm_pymc.core.aliases import Seed
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.compile.kinds import target_of
from lsirm_pymc.inference.evidence.path import trace_curve
from lsirm_pymc.inference.evidence.weight import Weight
from lsirm_pymc.inference.fit import make_settings
from lsirm_pymc.models.irt.options import check_ndim
from lsirm_pymc.models.registry import WithExtensions, item_model
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.stats.compare.evidence import verdict_of
from lsirm_pymc.workers import Scheduler, in_order, seeds
from lsirm_pymc.workflows.kfold import ModelMaker, model_to_refit, require_factory_model


@dataclass(frozen=True, repr=False, eq=False)
class NullCheck(Printed):
    """How often a map is claimed where there is none.

    Attributes
    ----------
    replicates : DataFrame
        The ``verdict``, ``log_bayes_factor`` and ``inclusion_probability`` of each simulated table.
    false_alarm_rate : float
        The share of them whose verdict is "needed".
    """

    replicates: pd.DataFrame
    false_alarm_rate: float

    def blocks(self) -> Sequence[Block]:
        counts = self.replicates["verdict"].value_counts()
        n = len(self.replicates)
        upper = binomtest(int(counts.get("needed", 0)), n).proportion_ci(0.9).high
        sentence = (
            f"A map was claimed for {counts.get('needed', 0)} of {n} tables simulated without one "
            f"(a rate below {upper:.0%}, at 95% confidence); it was not needed for "
            f"{counts.get('not needed', 0)} and unclear for {counts.get('unclear', 0)}. "
            f"The largest log Bayes factor was {self.replicates['log_bayes_factor'].max():.1f}."
        )
        return [sentence]


def _null_verdict(make: ModelMaker, y: np.ndarray, seed: int) -> tuple[str, float, float]:
    target = ItemTarget(make(), y)
    curve = trace_curve(Weight(target), make_settings(seed, 1)[0])
    return verdict_of(curve, target.design)[0], curve.log_bayes_factor[0], curve.inclusion[0]


def null_check(
    idata: xr.DataTree,
    replicates: int = 20,
    *,
    ndim: int = 2,
    model: pm.Model | None = None,
    random_seed: Seed = None,
    cores: int | None = None,
    scheduler: Scheduler = None,
    progressbar: bool = True,
) -> NullCheck:
    """Simulate from a fit without a map, and count how often a map would be claimed.

    Each table has the fit's persons, items and gaps, and comes from one posterior draw.

    Parameters
    ----------
    idata : DataTree
        A fit of `irt1pl` or `irt2pl`.
    replicates : int
    ndim : int
        Of the spike-and-slab model that is asked, which has the fit's form and priors.
    model : pymc.Model, optional
        The spike-and-slab model to ask in its place. Needed if the fit's model was changed.
    random_seed, cores, scheduler, progressbar
        As for `kfold`.

    Returns
    -------
    NullCheck

    Examples
    --------
    >>> lp.null_check(lp.fit(lp.irt2pl(lp.example().data)), replicates=2).false_alarm_rate
    """
    fit = ItemFit(idata, mode=None).exact("null_check")
    fit.refuse_summarised("null_check", "Fit a sample of the persons, or see evidence.")
    if fit.form.ndim:
        raise ValueError(
            "null_check simulates from a fit without a map. Pass a fit of irt1pl or irt2pl."
        )
    if fit.form.has_outcomes:
        raise ValueError("null_check simulates answers alone. Pass a fit without times or skips.")
    if replicates < 1:
        raise ValueError(f"replicates={replicates} must be 1 or more.")
    make: ModelMaker
    if model is None:
        require_factory_model(fit)
        form = replace(fit.form, ndim=check_ndim(ndim), gamma="spike_slab")
        make = partial(item_model(fit.description.name).with_map().build, fit.data, form)
    else:
        make = model_to_refit(fit, model)
        if not target_of(model).spike_slab:
            raise ValueError('model= must be built with gamma="spike_slab".')
    rng = np.random.default_rng(random_seed)
    tasks = [(make, fit.sampled(1, rng).replicate(rng)[0], seed) for seed in seeds(rng, replicates)]
    verdict = WithExtensions(_null_verdict)
    rows = in_order(verdict, tasks, replicates, "Null tables", progressbar, cores, scheduler)
    table = pd.DataFrame(rows, columns=["verdict", "log_bayes_factor", "inclusion_probability"])
    return NullCheck(table, float((table["verdict"] == "needed").mean()))
