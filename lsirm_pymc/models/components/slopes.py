"""The items' slopes alpha on the trait."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from lsirm_pymc.core.arrays import shared
from lsirm_pymc.core.declarations import declare, declare_prior
from lsirm_pymc.core.priors import Pair
from lsirm_pymc.core.scales import hierarchy_text, normal_text, sd_text
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.models.components.base import Building, Component, ItemTruth
from lsirm_pymc.models.components.correlations import one_correlation


class Slopes(Component):
    """Log-normal slopes, with a learned mean and SD unless `Priors.alpha` fixes them."""

    provides = ("alpha",)

    def add(self, building: Building) -> dict[str, TensorVariable]:
        if building.priors.alpha is None:
            return {"alpha": self._hierarchical(building)}
        return {"alpha": self._anchored(building.design, building.priors.alpha)}

    def finish(self, building: Building) -> dict[str, TensorVariable]:
        """Add the slopes on the items' other traits."""
        if not (building.form.own_slopes and building.form.other_traits):
            return {}
        priors = building.priors
        traits = [trait.name for trait in building.terms.traits]
        pairs = [(i, x) for i, others in enumerate(building.form.other_traits) for x in others]
        item, names = map(list, zip(*pairs, strict=True))
        group, loaded = pd.factorize(pd.Index(names))
        labels = [f"{building.data.items[i]}:{name}" for i, name in pairs]
        pm.modelcontext(None).add_coords({"other_trait": loaded, "other_loading": labels})

        sd = priors.other_slope_sd
        apart = declare(pm.Normal("other_slope_raw", 0, sd, dims="other_loading"), "latent")
        of_item = shared("group", group)
        if building.form.traits:
            of_mean = f"their mean on each ~ {normal_text((0, priors.other_slope_mean))}"
            mean = pm.Normal("other_slope_mean", 0, priors.other_slope_mean, dims="other_trait")
        else:
            # A specific trait could be mirrored with all its slopes, so their mean is held above 0.
            of_mean = sd_text("their mean on each", priors.other_slope_mean)
            mean = pm.HalfNormal("other_slope_mean", priors.other_slope_mean, dims="other_trait")
            sums = pt.zeros_like(mean)[of_item].inc(apart)
            apart = apart - (sums / shared("size", np.bincount(group)))[of_item]
        declare_prior(f"slopes on other traits normal with SD {sd:g}, and {of_mean}")
        slopes = declare(mean, "latent")[of_item] + apart
        slopes = pm.Deterministic("other_slope", slopes, dims="other_loading")
        place = shared("item", np.array(item)), shared("trait", pd.Index(traits).get_indexer(names))
        table = shared("table", np.zeros((len(building.data.items), len(traits))))
        table = table[place].set(declare(slopes, "unit"))
        return {"other_slopes": pm.Deterministic("other_slopes", table, dims=("item", "trait"))}

    def _hierarchical(self, building: Building) -> TensorVariable:
        priors = building.priors
        declare_prior(hierarchy_text("log alpha", priors.alpha_mean, priors.alpha_sd))
        scale = "of log alpha"
        mean = declare(pm.Normal("alpha_mean", *priors.alpha_mean), "population", scale=scale)
        sd = declare(pm.HalfNormal("alpha_sd", priors.alpha_sd), "population", scale=scale)
        if building.form.correlated_slopes:
            correlation = one_correlation("alpha_beta", priors.correlation)
            mean = mean + sd * correlation * building.standard_easiness
            sd = sd * pt.sqrt(1 - correlation**2)
        alpha = pm.LogNormal("alpha", mean, sd, dims="item")
        return declare(alpha, "unit", mean="alpha_mean", sd="alpha_sd")

    def _anchored(self, design: Design, prior: Pair) -> TensorVariable:
        """Hold each trait's scale by a slope of 1 on its first fitted item."""
        declare_prior(f"log alpha ~ {normal_text(prior)}, with the first item's alpha at 1")
        structure = design.structure
        n_items = len(design.fitted)
        members = np.ones((n_items, 1), bool)
        if structure.loadings is not None and not structure.has_general_trait:
            members = structure.loadings > 0
        anchors = (members & design.fitted[:, None]).argmax(axis=0)
        is_free = ~np.isin(np.arange(n_items), anchors)

        pm.modelcontext(None).add_coord("free_item", design.data.items[is_free])
        free = declare(pm.LogNormal("alpha_free", *prior, dims="free_item"), "latent")
        place = np.where(is_free, is_free.cumsum(), 0)
        alpha = pt.concatenate([pt.ones(1), free])[shared("alpha_order", place)]
        return pm.Deterministic("alpha", alpha, dims="item")

    def simulate(self, truth: ItemTruth) -> None:
        truth.take("alpha", truth.rng.lognormal(0, 0.3, truth.n_items))
