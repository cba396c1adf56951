"""`influence`: whether answers follow the persons' places in a network, and on which items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial.distance import cdist

from lsirm_pymc.core.aliases import Array, Seed
from lsirm_pymc.core.arrays import TINY
from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.errors import listing
from lsirm_pymc.results.intervals import CI_PROB, interval, noting_ci_prob
from lsirm_pymc.results.networks.ties import TieFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.checks.pairs import LEVEL

_PERMUTATIONS = 4999


@dataclass(frozen=True, repr=False, eq=False)
class Influence(Printed):
    """How far answers follow the persons' places in a network. Print it.

    Attributes
    ----------
    gamma, lower, upper : float
        The overall influence and its interval. It cannot be negative, so the interval is no test.
    p : float
        The share of permutations of the persons under which the answers follow the places as well.
    found : bool
        Whether that is below 0.05.
    items : DataFrame
        ``spread`` is the SD over the persons of what their place adds to the item's eta.
        ``explained`` is the share of the answers' variance that the places explain, and ``p`` its
        test, which allows for the number of items. An item is ``flagged`` if that is below 0.05.
    """

    gamma: float
    lower: float
    upper: float
    p: float
    items: pd.DataFrame
    ci_prob: float

    @property
    def found(self) -> bool:
        """Whether the answers follow the network."""
        return self.p < LEVEL

    @property
    def headline(self) -> str:
        """The outcome, in words."""
        test = f"permutation p {'< 0.001' if self.p < 0.001 else f'= {self.p:.3f}'}"
        if not self.found:
            return f"There is no clear sign that the answers follow the network ({test})."
        flagged = self.items.index[self.items["flagged"]]
        clearest = f" That is clear for {listing(flagged, 20)}." if len(flagged) else ""
        return (
            f"Persons who are close in the network answer alike ({test}); gamma is "
            f"{self.gamma:.2f}, {self.ci_prob:.0%} interval {self.lower:.2f} to {self.upper:.2f}."
            f"{clearest} Friends may grow alike, or the alike become friends: one wave cannot tell."
        )

    def blocks(self) -> Sequence[Block]:
        return [self.headline, self.items.round(3)]


def _explained(answers: Array, z: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Regress each item on z and its squared length, which span any item's squared distance.

    Give the shares of variance, and those under permutations of the persons.
    """
    centred = np.nan_to_num(answers - np.nanmean(answers, axis=0))
    scores = centred / (np.linalg.norm(centred, axis=0) + TINY)
    terms = np.column_stack([z, (z**2).sum(axis=1)])
    basis = np.linalg.qr(terms - terms.mean(axis=0))[0]
    orders = [np.arange(len(z)), *(rng.permutation(len(z)) for _ in range(_PERMUTATIONS))]
    shares = np.array([((basis[order].T @ scores) ** 2).sum(axis=0) for order in orders])
    return shares[0], shares


@noting_ci_prob
def influence(idata: xr.DataTree, *, ci_prob: float = CI_PROB, random_seed: Seed = 0) -> Influence:
    """Test whether the answers follow the persons' places in the network, overall and by item.

    The places come from the ties alone, so permuting the persons over them is an exact test. It
    holds even where the items depend on each other in ways that the model lacks.

    Parameters
    ----------
    idata : DataTree
        A fit of `network_influence`.
    ci_prob : float
    random_seed : int or Generator

    Returns
    -------
    Influence

    Examples
    --------
    >>> lp.influence(lp.fit(lp.network_influence(network, answers))).found
    """
    fit = open_fit(idata).warn_if_unconverged()
    if not (isinstance(fit, TieFit) and "z_held" in fit):
        raise ValueError(
            f"influence takes a fit of network_influence, and not of {fit.description.name}."
        )
    data = fit.responses
    answering = data.n_answers > 0
    z = fit["z_held"][0][answering]
    answers = data.to_array()[answering][:, data.informative]
    explained, permuted = _explained(answers, z, np.random.default_rng(random_seed))

    draws = fit.joint(400, ("gamma", "w"))
    by_draw = zip(draws["gamma"], draws["w"][:, data.informative], strict=True)
    spread = np.array([gamma * cdist(z, w).std(axis=0) for gamma, w in by_draw])
    p = (permuted.max(axis=1)[:, None] >= explained).mean(axis=0)
    columns = {"explained": explained, "p": p, "flagged": p < LEVEL}
    items = pd.DataFrame(
        interval(spread, "spread", ci_prob) | columns, data.items[data.informative]
    )
    gamma, lower, upper = map(float, interval(fit["gamma"], "gamma", ci_prob).values())
    overall = float((permuted.sum(axis=1) >= explained.sum()).mean())
    return Influence(gamma, lower, upper, overall, items, ci_prob)
