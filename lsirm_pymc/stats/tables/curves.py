"""Item characteristic, category and information curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from lsirm_pymc.core.aliases import Array, Labels
from lsirm_pymc.data.marks import reversed_items, with_marks
from lsirm_pymc.data.scoring import as_list
from lsirm_pymc.families.categorical import of_categories
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.pools import on_threads
from lsirm_pymc.results.intervals import CI_PROB, affordable, interval, noting_ci_prob
from lsirm_pymc.results.items.abilities import item_penalties
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_person_draws
from lsirm_pymc.stats.tables.information import information_of, without_the_trait

type Position = str | Sequence[float]

_POINTS = 61  # of the default grid
_PERSONS = 32  # in each draw's average
_INFORMING = 64  # persons, in each draw's information
_GROUP_SIZE = 30  # the fewest persons behind an observed point
_MOST_GROUPS = 10
_GROUPINGS = 100  # draws
_MOST_AVERAGED = 2000  # persons, for whom those stand


@dataclass(frozen=True, eq=False)
class Curves:
    """Curves over theta. Each table has a posterior ``mean``, with ``lower`` and ``upper`` bands.

    Attributes
    ----------
    expected : DataFrame
        By item and theta: the expected answer, which for a 0/1 item is the probability of a 1.
    categories : DataFrame
        By item, answer and theta: the probability of each answer to a discrete item.
    information : DataFrame
        By item and theta: the information about theta of that item alone.
    test_information : DataFrame
        By trait and theta: that of the items together. It is the sum over the items, unless a place
        on the map or a person's own effects are unknown too.
    note : str
        Whose curves they are.
    observed : DataFrame
        By item and theta: the ``mean`` answer of ``n`` persons about that theta, wherever they are
        on the map.
    parameters : DataFrame
        By item: its ``difficulty``, and any ``alpha``, ``guessing`` and ``ceiling``.
    """

    expected: pd.DataFrame
    categories: pd.DataFrame
    information: pd.DataFrame
    test_information: pd.DataFrame
    note: str
    observed: pd.DataFrame
    parameters: pd.DataFrame

    @property
    def standard_error(self) -> pd.DataFrame:
        """By trait and theta: one over the root of the test's information."""
        turned = self.test_information.rename(columns={"lower": "upper", "upper": "lower"})
        return turned[["mean", "lower", "upper"]] ** -0.5


def _position(fit: ItemFit, inputs: dict[str, Array], position: Position) -> Array:
    """Give the place on the map, in each draw, at which curves are wanted."""
    ndim = fit.form.ndim
    if not ndim:
        raise ValueError(f"position= needs a map, and this is a fit of {fit.description.name}.")
    if isinstance(position, str):
        return inputs["w"][:, fit.locate("item", [position])[0]]
    if np.shape(position) != (ndim,):
        raise ValueError(f"position={position!r} must be {ndim} coordinates, or an item's name.")
    return np.tile(np.asarray(position, float), (len(inputs["w"]), 1))


def _observed(fit: ItemFit, theta: Array, item: int) -> pd.DataFrame:
    """Average an item's answers in groups of equal size, which each draw of theta makes anew."""
    cells = fit.data.cells_of(item)
    drawn = np.atleast_3d(theta)[:_GROUPINGS, fit.data.person[cells], fit.trait_column(item)]
    count = int(np.clip(drawn.shape[1] // _GROUP_SIZE, 1, _MOST_GROUPS))
    groups = np.array_split(drawn.argsort(axis=1), count, axis=1)
    points = [np.take_along_axis(drawn, group, axis=1).mean() for group in groups]
    columns = {
        "mean": [fit.data.value[cells][group].mean() for group in groups],
        "n": [group.shape[1] for group in groups],
    }
    return pd.DataFrame(columns, pd.Index(points, float, name="theta"))


def _parameters(fit: ItemFit, predictor: Predictor) -> pd.DataFrame:
    inputs = predictor.inputs
    slopes = inputs.get("alpha", np.ones(inputs["beta"].shape))
    draws = {"difficulty": (item_penalties(predictor) - inputs["beta"]) / slopes}
    draws |= {name: inputs[name] for name in ("alpha", "guessing", "ceiling") if name in inputs}
    return pd.DataFrame({name: x.mean(axis=0) for name, x in draws.items()}, fit.data.items)


def _averaged(
    predictor: Predictor, persons: Array, grid: Array, item: int
) -> tuple[Array, Array | None]:
    """Average over persons, by draw and for each theta of the grid.

    That gives the expected answer, and the probabilities of any categories along a new first axis.
    """
    rest = np.sort(predictor.eta(item, persons), axis=1)  # so that quantiles come sooner
    # Evenly spaced quantiles of the rest of eta stand for all the persons.
    shares = (np.arange(_PERSONS) + 0.5) / _PERSONS if np.ptp(rest, axis=1).any() else [0.5]
    of_trait = predictor.discrimination(item) * grid
    eta = of_trait[..., None] + np.quantile(rest, shares, axis=1).T[:, None]
    flat = eta.reshape(len(eta), -1)
    if not predictor.design.categorical[item]:
        return predictor.expected(item, flat).reshape(eta.shape).mean(axis=2), None
    at_least = predictor.at_least(item, flat).reshape(*eta.shape, -1).mean(axis=2)
    chances = np.moveaxis(of_categories(at_least), -1, 0)
    return np.tensordot(predictor.design.data.levels[item], chances, 1), chances


@noting_ci_prob
def curves(
    idata: xr.DataTree,
    items: Labels | None = None,
    *,
    position: Position | None = None,
    theta: ArrayLike | None = None,
    ci_prob: float = CI_PROB,
    mode: int = 0,
) -> Curves:
    """Compute the items' response and information curves, with credible bands.

    With several traits, theta is the one that the item measures, or the general one. Effects
    that differ from cell to cell are averaged over the persons.

    Parameters
    ----------
    idata : DataTree
    items : list of str, optional
        By default all.
    position : sequence of float, or str, optional
        A place on the map, or the name of an item at whose place the person stands. By default
        curves are averaged over the persons' places, and information is for an unknown place.
    theta : array, optional
        Where to compute them; by default within four SDs of the mean.
    ci_prob, mode
        As for `item_table`.

    Returns
    -------
    Curves

    Examples
    --------
    >>> lp.curves(idata, ["A1", "B1"]).expected.loc["A1"]
    """
    fit = ItemFit(idata, mode, slab=position is not None).warn_if_unconverged()
    data = fit.data
    chosen = fit.design.fitted_items
    if items is not None:
        chosen = fit.locate("item", as_list(items)).tolist()
    for item in chosen:
        if not fit.design.fitted[item]:
            raise ValueError(f"{data.items[item]!r} has no curve: {data.item_notes.iloc[item]}.")
    most = affordable(len(chosen) * _POINTS * _PERSONS, 1e7, 200, 800)
    fit = with_person_draws(fit, _MOST_AVERAGED, most, np.random.default_rng(0))
    design = fit.design
    inputs = fit.joint(most)
    count, persons = inputs["theta"].shape[:2]
    if theta is None:
        theta = 4 * inputs["theta"][:20].std() * np.linspace(-1, 1, _POINTS)
    grid = pd.Index(np.atleast_1d(theta), float, name="theta")
    observed = {data.items[item]: _observed(fit, inputs["theta"], item) for item in chosen}
    parameters = _parameters(fit, Predictor(design, inputs)).iloc[chosen]
    if position is not None:
        spot = _position(fit, inputs, position)[:, None]
        inputs["z"] = np.broadcast_to(spot, (count, persons, spot.shape[2]))
    some = np.random.default_rng(0).permutation(persons)[:_MOST_AVERAGED]
    inputs["theta"] = without_the_trait(inputs["theta"], design)
    predictor = Predictor(design, inputs)

    def band(draws: Array) -> pd.DataFrame:
        columns = zip(
            ("mean", "lower", "upper"), interval(draws, "", ci_prob).values(), strict=True
        )
        return pd.DataFrame(dict(columns), grid)

    expected = {}
    categories = {}
    averaged = on_threads(partial(_averaged, predictor, some, grid.to_numpy()), chosen)
    for item, (means, chances) in zip(chosen, averaged, strict=True):
        name = data.items[item]
        expected[name] = band(means)
        if chances is not None:
            for value, draws in zip(data.levels[item], chances, strict=True):
                categories[name, data.scales[item].label(value)] = band(draws)

    information = dict[int, Array]()
    totals = dict[str, Array]()
    for trait in dict.fromkeys(map(fit.trait_of, chosen)):
        of_trait = [item for item in chosen if fit.trait_of(item) == trait]
        alone, totals[trait] = information_of(
            of_trait, design, inputs, grid.to_numpy(), some[:_INFORMING], np.ones(len(of_trait))
        )
        information |= dict(zip(of_trait, alone, strict=True))

    where = "averaged over the persons' places" if position is None else f"at {position}"
    notes = [f"Curves are {where} on the map."] if fit.form.ndim else []
    if fit.form.ndim and position is None:
        notes.append("Information is for an unknown place.")
    notes += [f"Bands hold {ci_prob:.0%} of the posterior.", *fit.marks]
    turned = reversed_items(data)
    by_item = {data.items[item]: band(information[item]) for item in chosen}
    return Curves(
        with_marks(pd.concat(expected, names=["item"]), turned),
        with_marks(pd.concat(categories, names=["item", "answer"]), turned)
        if categories
        else pd.DataFrame(),
        with_marks(pd.concat(by_item, names=["item"]), turned),
        pd.concat({trait: band(total) for trait, total in totals.items()}, names=["trait"]),
        " ".join(notes),
        with_marks(pd.concat(observed, names=["item"]), turned),
        with_marks(parameters, turned),
    )
