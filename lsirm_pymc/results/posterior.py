"""The draws of a fit of any kind, from one mode or from all."""

from collections.abc import Iterable
from itertools import product
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.errors import ConvergenceWarning, warn
from lsirm_pymc.results.layout import aligned_draws, group_of, persons_group, stats_group
from lsirm_pymc.results.record import SamplingRecord
from lsirm_pymc.results.saved import saved_description, saved_record

DRAWN_WEIGHT = 0.05


def _mode_weights(idata: xr.DataTree, record: SamplingRecord) -> Array:
    """Give the weight of each mode that a fit holds; NaN if there are several, unweighed."""
    if record.search:
        return record.search.weights
    count = len(np.unique(idata["sample_stats/mode"]))
    return np.ones(1) if count == 1 else np.full(count, np.nan)


class Posterior:
    """The draws of a fit, with its description and its sampling record.

    Parameters
    ----------
    idata : DataTree
    mode : int or None
        Read only this mode of the map, counted from the heaviest; None reads their mixture.
    slab : bool
        Read the slab side of a spike-and-slab fit, as maps and clusters do.
    """

    def __init__(self, idata: xr.DataTree, mode: int | None = 0, slab: bool = False) -> None:
        if mode is None and slab:
            mode = 0  # the slab side is read for its map, and maps are never averaged
        self.idata = idata
        self.mode = mode
        self.description = saved_description(idata)
        self.record = saved_record(idata)
        self.approximate = self.record.approximate
        self.weights = _mode_weights(idata, self.record)
        self.n_modes = len(self.weights)
        if mode is not None and not (isinstance(mode, Integral) and 0 <= mode < self.n_modes):
            raise ValueError(f"mode={mode!r} does not exist; this fit has {self.n_modes}, from 0.")

        runs = self.record.runs
        weighed = "mode_0" in runs
        # Tables of the heaviest mode include the spike, so they take their draws from the mixture.
        beside_spike = weighed and mode == 0 and not slab and "spike" in runs
        if weighed and mode is not None and not beside_spike:
            group = f"mode_{mode}"
        elif slab and "slab" in runs:
            group = "slab"
        else:
            group = "posterior"
        self.stats = group_of(idata, stats_group(group))
        self._items = aligned_draws(idata, group)
        self.person_group = self._items
        if persons_group(group) in idata.children:
            self.person_group = aligned_draws(idata, persons_group(group))
        if beside_spike:
            self._keep_draws(self.stats["draw"].values[self.stats["mode"].values[0] <= 0])

        self.chains = np.arange(self._items.sizes["chain"])
        if not weighed and mode is not None:
            modes = self.stats["mode"].sel(chain=self._items["chain"]).values
            self.chains = self.chains[modes == np.unique(modes)[mode]]

    def _keep_draws(self, draws: Array) -> None:
        self.stats, self._items, self.person_group = (
            group.isel(draw=np.isin(group["draw"], draws))
            for group in (self.stats, self._items, self.person_group)
        )

    # ---- What must be said of the fit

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

    @property
    def marks(self) -> list[str]:
        """What must stand beside anything that is shown of this fit."""
        marks = []
        if self.approximate:
            marks.append("Approximate posterior.")
        if not self.record.converged:
            marks.append("The fit has not converged.")
        return marks

    def warn_if_unconverged(self) -> Self:
        """Warn if the fit has not converged."""
        if not self.record.converged:
            warn(
                "This result rests on a fit that has not converged; see lp.diagnose.",
                ConvergenceWarning,
            )
        return self

    def exact(self, what: str) -> Self:
        """Refuse an approximate fit of an earlier format, on which `what` would mislead."""
        if self.record.unchecked:
            raise ValueError(
                f"{what} cannot be trusted on this approximate fit, whose draws are few and "
                "slightly biased. Fit the model again."
            )
        return self.warn_if_unconverged()

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table from an approximate fit a column that says so, and note all `marks`."""
        self.warn_if_unconverged()
        if self.approximate:
            table = table.assign(posterior="approximate")
        if self.marks:
            table.attrs["marks"] = self.marks
        return table

    # ---- The draws

    def __contains__(self, name: str) -> bool:
        return name in self._items or name in self.person_group

    def __getitem__(self, name: str) -> Array:
        """Give all draws of a variable, chains end to end."""
        values = self.by_chain(name)
        return values.reshape(-1, *values.shape[2:])

    def _group_of(self, name: str) -> xr.Dataset:
        return self._items if name in self._items else self.person_group

    def by_chain(self, name: str) -> Array:
        """Give all draws of a variable as (chain, draw, ...)."""
        values = self._group_of(name)[name].values
        return values[self.chains] if len(self.chains) < len(values) else values

    @property
    def names(self) -> list[str]:
        """The variables of which every draw is kept."""
        return list(map(str, self._items))

    def labels(self, name: str) -> list[Array]:
        """Give the labels along each of a variable's own dimensions."""
        group = self._group_of(name)
        return [group[dim].values for dim in group[name].dims[2:]]

    def entries(self, name: str) -> dict[str, Array]:
        """Name each entry of a variable, as in ``sigma_theta[do]``; effects go by their terms."""
        draws = self[name]
        labels = self.labels(name)
        if not labels:
            return {name: draws}
        keys = [", ".join(map(str, key)) for key in product(*labels)]
        if self._group_of(name)[name].dims[2:] != ("term",) or name != "effect":
            keys = [f"{name}[{key}]" for key in keys]
        return dict(zip(keys, draws.reshape(len(draws), -1).T, strict=True))

    @property
    def n_joint(self) -> int:
        """The number of draws that have person parameters."""
        return len(self.chains) * self.person_group.sizes["draw"]

    def thinned(self, most: int | None) -> Array:
        """Choose the labels of evenly spaced draws with persons, about `most` in all chains."""
        every = -(-self.n_joint // (most or self.n_joint))
        return self.person_group["draw"].values[::every]

    def joint(
        self, most: int | None = None, names: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Give about `most` draws of some variables, by default the likelihood's inputs."""
        return self.at_draws(self.thinned(most), names)

    def at_draws(self, labels: Array, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Give the draws with these labels, of those of the variables that the fit has."""
        found = {}
        for name in self.description.inputs if names is None else names:
            if name not in self:
                continue
            group = self._group_of(name)
            at = group.indexes["draw"].get_indexer(labels)
            values = group[name].values
            if len(at) < values.shape[1] or len(self.chains) < len(values):
                values = values[np.ix_(self.chains, at)]
            found[name] = values.reshape(-1, *values.shape[2:])
        return found

    def at_random(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Give `count` different draws of the likelihood's inputs."""
        if not 1 <= count <= self.n_joint:
            raise ValueError(f"draws={count} must be from 1 to the fit's {self.n_joint} draws.")
        per_chain = -(-count // len(self.chains))
        labels = np.sort(rng.choice(self.person_group["draw"].values, per_chain, replace=False))
        chosen = rng.choice(per_chain * len(self.chains), count, replace=False)
        return {name: values[chosen] for name, values in self.at_draws(labels).items()}

    def arrangements(self, most: int | None = None) -> Array:
        """Give the mode of each draw of `joint`; the spike's draws have -1."""
        mode = self.stats["mode"].broadcast_like(self.stats["lp"]).transpose("chain", "draw")
        if "slab" in self.stats:
            mode = mode.where(self.stats["slab"].astype(bool), -1)
        mode = mode.sel(chain=self._items["chain"], draw=self.thinned(most))
        return mode.values[self.chains].ravel()
