"""The one accessor through which analysis reads a fit."""

import json
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from lsirm_pymc.data.marks import reversed_items, with_marks
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import ConvergenceWarning, listing, warn
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.kernel.structure import INPUT_DIMS
from lsirm_pymc.results.layout import check_format, read_design, saved_description, saved_text

type Array = np.ndarray

CI_PROB = 0.9
DRAWN_WEIGHT = 0.05


def interval(draws: Array, name: str, ci_prob: float = CI_PROB) -> dict[str, Array]:
    """Give the mean and the equal-tailed interval along the first axis, as named columns."""
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob={ci_prob!r} must lie between 0 and 1.")
    lower, upper = np.quantile(draws, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    return {name: draws.mean(axis=0), f"{name}_lower": lower, f"{name}_upper": upper}


def with_info(table: pd.DataFrame, info: pd.DataFrame) -> pd.DataFrame:
    """Add the user's own columns; one whose name is taken ends in ``_info``."""
    joined = table.join(info.rename(columns={name: f"{name}_info" for name in table}))
    joined.attrs = table.attrs
    return joined


def mode_weights(idata: xr.DataTree) -> Array:
    """Give the weight of each mode that a fit holds; NaN if there are several, unweighed."""
    if search := json.loads(saved_text(idata, "sampling")).get("search"):
        return softmax([log_mass for log_mass, _ in search["masses"]])
    count = len(np.unique(idata["sample_stats/mode"]))
    return np.ones(1) if count == 1 else np.full(count, np.nan)


class Posterior:
    """The draws of a fit of any kind.

    Parameters
    ----------
    idata : DataTree
    mode : int or None
        Read only this mode of the map, counted from the heaviest; None reads their mixture.
    slab : bool
        Read the slab side of a spike-and-slab fit, as maps and clusters do.
    """

    def __init__(self, idata: Any, mode: int | None = 0, slab: bool = False) -> None:
        check_format(idata)
        if mode is None and slab:
            mode = 0  # the slab side is read for its map, and maps are never averaged
        self.idata = idata
        self.mode = mode
        self.record: dict[str, Any] = json.loads(saved_text(idata, "sampling"))
        self.approximate = self.record["method"] == "approximate"
        self.weights = mode_weights(idata)
        self.n_modes = len(self.weights)
        if mode is not None and not (isinstance(mode, Integral) and 0 <= mode < self.n_modes):
            raise ValueError(f"mode={mode!r} does not exist; this fit has {self.n_modes}, from 0.")

        weighed = "mode_0" in idata.children
        beside_spike = weighed and mode == 0 and not slab and "spike" in idata.children
        group = "slab" if slab and "slab" in idata.children else "posterior"
        if weighed and mode is not None and not beside_spike:
            group = f"mode_{mode}"
        self.stats = idata[
            "sample_stats" if group == "posterior" else f"{group}_stats"
        ].to_dataset()
        self._items = idata[group].to_dataset()
        apart = f"{group}_persons"
        self._persons = idata[apart].to_dataset() if apart in idata.children else self._items
        if beside_spike:
            self._keep_draws(self.stats["draw"].values[self.stats["mode"].values[0] <= 0])

        self.chains = np.arange(self._items.sizes["chain"])
        if not weighed and mode is not None:
            modes = self.stats["mode"].sel(chain=self._items["chain"]).values
            self.chains = self.chains[modes == np.unique(modes)[mode]]

    def _keep_draws(self, draws: Array) -> None:
        self.stats, self._items, self._persons = (
            group.isel(draw=np.isin(group["draw"], draws))
            for group in (self.stats, self._items, self._persons)
        )

    @property
    def mode_name(self) -> str:
        """Which of several modes this is, with its weight."""
        weight = self.weights[self.mode or 0]
        return f"mode {self.mode}, weight {'unknown' if np.isnan(weight) else f'{weight:.0%}'}"

    @property
    def modes_to_draw(self) -> list[int]:
        """The modes that hold 5% of the posterior, or that may."""
        return [k for k, weight in enumerate(self.weights) if not weight < DRAWN_WEIGHT]

    @property
    def about_modes(self) -> list[str]:
        """What must be said of the modes beside a map."""
        if self.n_modes == 1:
            return []
        if np.isnan(self.weights).any():
            return [f"Chains found {self.n_modes} arrangements, whose weights are unknown."]
        shares = ", ".join(f"{weight:.0%}" for weight in self.weights)
        return [f"The posterior has {self.n_modes} modes, with weights {shares}."]

    def heeded(self) -> Self:
        """Warn if the fit has not converged."""
        if not self.record["converged"]:
            warn(
                "This result rests on a fit that has not converged; see lp.diagnose.",
                ConvergenceWarning,
            )
        return self

    def exact(self, what: str) -> Self:
        """Refuse an approximate fit, for a function that would mislead on one."""
        if self.approximate:
            raise ValueError(
                f"{what} cannot be trusted on an approximate fit, whose draws are few and slightly "
                "biased. Fit with method='nuts', if need be to a sample of the persons."
            )
        return self.heeded()

    @property
    def marks(self) -> list[str]:
        """What must stand beside anything that is shown of this fit."""
        unconverged = ["The fit has not converged."] * (not self.record["converged"])
        return ["Approximate posterior."] * self.approximate + unconverged

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table from an approximate fit a column that says so, and note all `marks`."""
        table = table.assign(posterior="approximate") if self.approximate else table
        if marks := self.heeded().marks:
            table.attrs["marks"] = marks
        return table

    def __contains__(self, name: str) -> bool:
        return name in self._items or name in self._persons

    @property
    def names(self) -> list[str]:
        """The variables of which every draw is kept."""
        return list(map(str, self._items))

    def labels(self, name: str) -> list[Array]:
        """Give the labels along each of a variable's own dimensions."""
        return [self._items[dim].values for dim in self._items[name].dims[2:]]

    def entries(self, name: str) -> dict[str, Array]:
        """Name each entry of a variable, as in ``sigma_theta[do]``; effects go by their terms."""
        draws = self[name]
        labels = self.labels(name)
        if not labels:
            return {name: draws}
        keys = (", ".join(map(str, key)) for key in product(*labels))
        names = keys if name == "effect" else (f"{name}[{key}]" for key in keys)
        return dict(zip(names, draws.reshape(len(draws), -1).T, strict=True))

    def by_chain(self, name: str) -> Array:
        """Give all draws of a variable as (chain, draw, ...)."""
        values = (self._items if name in self._items else self._persons)[name].values
        return values[self.chains] if len(self.chains) < len(values) else values

    def __getitem__(self, name: str) -> Array:
        """Give all draws of a variable, chains end to end."""
        values = self.by_chain(name)
        return values.reshape(-1, *values.shape[2:])


class Fit(Posterior):
    """An item response fit's data, description and draws."""

    def __init__(self, idata: Any, mode: int | None = 0, slab: bool = False) -> None:
        super().__init__(idata, mode, slab)
        self.description = saved_description(idata)

    @cached_property
    def design(self) -> Design:
        """The cells that were fitted."""
        return read_design(self.idata, self.description)

    @property
    def data(self) -> Responses:
        """The answers, with the families under which they were fitted."""
        return self.design.data

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Also mark the reversed items, if the table is by item."""
        return with_marks(super().marked(table), reversed_items(self.data))

    @property
    def traits(self) -> list[str]:
        """The names of the traits; none if there is only one."""
        return list(map(str, self.idata["constant_data"].indexes.get("trait", [])))

    def trait_of(self, item: int) -> str:
        """Name the one trait that an item measures; "theta" if all share one, or it has several."""
        loadings = self.design.structure.loadings
        simple = loadings is not None and (np.count_nonzero(loadings, axis=1) == 1).all()
        return self.traits[loadings[item].argmax()] if simple else "theta"

    @classmethod
    def of_map(cls, idata: xr.DataTree, mode: int = 0) -> "Fit":
        """Read a fit for its map, or say why it has none."""
        fit = cls(idata, mode, slab=True)
        if not fit.description.ndim:
            raise ValueError(
                f"This is an {fit.description.name} fit, with no map. Fit lsirm1pl or lsirm2pl."
            )
        return fit

    @property
    def n_joint(self) -> int:
        """The number of draws that have person parameters."""
        return len(self.chains) * self._persons.sizes["draw"]

    def joint(self, most: int | None = None, names: Iterable[str] = INPUT_DIMS) -> dict[str, Array]:
        """Give matching draws of the predictor's inputs, evenly thinned to about `most` at most."""
        return self._joint_at(self._thinned(most), names)

    def _thinned(self, most: int | None) -> Array:
        every = -(-self.n_joint // (most or self.n_joint))
        return self._persons["draw"].values[::every]

    def arrangements(self, most: int | None = None) -> Array:
        """Give the mode of each draw of `joint`; the spike's draws have -1."""
        mode = self.stats["mode"].broadcast_like(self.stats["lp"]).transpose("chain", "draw")
        if "slab" in self.stats:
            mode = mode.where(self.stats["slab"].astype(bool), -1)
        return (
            mode.sel(chain=self._items["chain"], draw=self._thinned(most))
            .values[self.chains]
            .ravel()
        )

    def _joint_at(self, with_persons: Array, names: Iterable[str] = INPUT_DIMS) -> dict[str, Array]:
        inputs = {}
        for name in filter(self.__contains__, names):
            group = self._items if name in self._items else self._persons
            at = group.indexes["draw"].get_indexer(with_persons)
            values = group[name].values
            if len(at) < values.shape[1] or len(self.chains) < len(values):
                values = values[np.ix_(self.chains, at)]
            inputs[name] = values.reshape(-1, *values.shape[2:])
        return inputs

    def predictor(self, most: int | None = None) -> Predictor:
        """Make a predictor from at most `most` draws."""
        return Predictor(self.design, self.joint(most))

    def sampled(self, count: int, rng: np.random.Generator) -> Predictor:
        """Make a predictor from `count` different draws, taken at random."""
        per_chain = -(-count // len(self.chains))
        some = np.sort(rng.choice(self._persons["draw"].values, per_chain, replace=False))
        chosen = rng.choice(per_chain * len(self.chains), count, replace=False)
        return Predictor(self.design, {name: x[chosen] for name, x in self._joint_at(some).items()})

    @cached_property
    def placed_items(self) -> Array:
        """The positions of the items that have a place on the map."""
        return np.flatnonzero((self.data.item_notes == "").to_numpy())

    @cached_property
    def placed_persons(self) -> Array:
        """The positions of the persons that have a place on the map."""
        return np.flatnonzero((self.data.person_notes != "no answers").to_numpy())

    def locate(self, kind: str, labels: Any) -> Array:
        """Find items or persons by name or id."""
        index = self.data.items if kind == "item" else self.data.persons
        labels = pd.Index(labels).map(str)
        found = index.map(str).get_indexer(labels)
        if (found < 0).any():
            raise ValueError(
                f"This fit has no {kind} {listing(labels[found < 0])}; it has {listing(index)}."
            )
        return found

    def column(self, kind: str, given: Any) -> pd.Series:
        """Resolve a column of `item_info` or `person_info` by name, or align a Series with it."""
        info = self.data.item_info if kind == "item" else self.data.person_info
        if isinstance(given, str):
            if given not in info:
                raise ValueError(
                    f"{kind}_info has no column {given!r}; it has {list(info.columns)}."
                )
            return info[given]
        if isinstance(given, pd.Series | dict):
            given = pd.Series(given)
            return given.set_axis(info.index[self.locate(kind, given.index)]).reindex(info.index)
        if len(given) != len(info):
            raise ValueError(f"Got {len(given)} values for {len(info)} {kind}s; give one for each.")
        return pd.Series(given, info.index)


def affordable(cells: int, work: float, least: int = 100, most: int = 1000) -> int:
    """Choose a number of draws so that draws times cells stays near `work`."""
    return int(np.clip(work / max(cells, 1), least, most))


def person_draws(idata: xr.DataTree, mode: int = 0) -> xr.Dataset:
    """Return the draws of `theta` and `z`, wherever the fit keeps them.

    Parameters
    ----------
    idata : DataTree
    mode : int
        The mode of the map to read, counted as in `modes`; 0 is the heaviest.

    Returns
    -------
    xarray.Dataset
    """
    fit = Fit(idata, mode)
    return fit._persons[[name for name in ("theta", "z") if name in fit]].isel(chain=fit.chains)
