"""The draws of an item response model, with its data."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.marks import reversed_items, with_marks
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.kernel.design import Design
from lsirm_pymc.kernel.marginal.item_side import INTEGRATED, TRAIT_PRIOR
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.results.layout import read_design
from lsirm_pymc.results.posterior import Posterior


class ItemPosterior(Posterior):
    """An item response model's draws, data and form."""

    def __init__(self, idata: xr.DataTree, mode: int | None = 0, slab: bool = False) -> None:
        super().__init__(idata, mode, slab)
        if self.description.kind != "items" or self.description.items is None:
            raise ValueError(
                f"This is for item response fits, and not for one of {self.description.name}."
            )
        self.form = self.description.items

    @classmethod
    def of_map(cls, idata: xr.DataTree, mode: int = 0) -> Self:
        """Read a fit for its map, or say why it has none."""
        fit = cls(idata, mode, slab=True)
        fit.require_map()
        return fit

    def require_map(self) -> None:
        """Refuse a fit without a map."""
        if not self.form.ndim:
            raise ValueError(
                f"This is a fit of {self.description.name}, with no map. Fit lsirm1pl or lsirm2pl."
            )

    @cached_property
    def design(self) -> Design:
        """The cells that were fitted."""
        return read_design(self.idata, self.form)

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
        if loadings is None or (np.count_nonzero(loadings, axis=1) != 1).any():
            return "theta"
        return self.traits[loadings[item].argmax()]

    def predictor(self, most: int | None = None) -> Predictor:
        """Make a predictor from at most `most` draws."""
        return Predictor(self.design, self.joint(most))

    def sampled(self, count: int, rng: np.random.Generator) -> Predictor:
        """Make a predictor from `count` different draws, taken at random."""
        return Predictor(self.design, self.at_random(count, rng))

    def trait_prior(self, most: int | None, what: str) -> dict[str, Array]:
        """Give draws of what the fit has of `TRAIT_PRIOR`, or say why `what` cannot be done.

        A factory's model that was changed is taken to keep the factory's prior for other persons.
        """
        names = self.description.trait_prior
        if names is None and self.description.origin in ("changed", "joint_part"):
            declared = [name for name in TRAIT_PRIOR if name in self.description.roles]
            if fixed := [name for name in declared if name not in self]:
                raise ValueError(
                    f"{fixed[0]} was fixed by hand, so the fit lacks the persons' prior. Leave it "
                    "free."
                )
            names = {name: name for name in TRAIT_PRIOR if name in self}
        if names is None:
            raise ValueError(f"{what} takes {NORMAL_PERSONS}, which this model does not have.")
        draws = self.joint(most, names.values())
        return {key: draws[name] for key, name in names.items()}

    @cached_property
    def placed_items(self) -> Array:
        """The positions of the items that have a place on the map."""
        return np.flatnonzero(self.data.informative)

    @cached_property
    def placed_persons(self) -> Array:
        """The positions of the persons that have a place on the map."""
        return np.unique(self.data.person[self.data.informative[self.data.item]])


NORMAL_PERSONS = "independent persons with a normal trait and standard normal positions"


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
    fit = ItemPosterior(idata, mode)
    names = [name for name in INTEGRATED if name in fit.description.inputs]
    return fit.person_group[names].isel(chain=fit.chains)
