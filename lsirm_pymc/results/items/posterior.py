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
from lsirm_pymc.kernel.marginal.item_side import prior_names
from lsirm_pymc.kernel.outcomes import Outcome
from lsirm_pymc.kernel.predictor import Predictor
from lsirm_pymc.models.outcomes import outcomes_of
from lsirm_pymc.results.items import summaries
from lsirm_pymc.results.layout import read_design
from lsirm_pymc.results.posterior import Posterior


class ItemPosterior(Posterior):
    """An item response model's draws, data and form.

    If its persons are `summarised`, it has no draws of them; `redrawing` makes some.
    """

    def __init__(self, idata: xr.DataTree, mode: int | None = 0, slab: bool = False) -> None:
        super().__init__(idata, mode, slab)
        if self.description.kind != "items" or self.description.items is None:
            raise ValueError(
                f"This is for item response fits, and not for one of {self.description.name}."
            )
        self.form = self.description.items
        self.summarised = summaries.SUMMARY_GROUP in idata.children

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

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """The times and skips that were fitted beside the answers."""
        return outcomes_of(self.data, self.form)

    @property
    def designs(self) -> list[Design]:
        """The cells of the answers, and then those of each outcome."""
        return [self.design, *(outcome.design for outcome in self.outcomes)]

    def outcome_predictors(self, most: int | None = None) -> list[Predictor]:
        """Make a predictor for each of the `outcomes`, from at most `most` draws."""
        return [
            Predictor(outcome.design, outcome.inputs(self.joint(most, outcome.variables.values())))
            for outcome in self.outcomes
        ]

    def predictors(self, most: int | None = None) -> list[Predictor]:
        """Make a predictor for each of the `designs`, from the same draws."""
        return [self.predictor(most), *self.outcome_predictors(most)]

    @cached_property
    def observed_persons(self) -> Array:
        """The positions of the persons who have a cell in any of the `designs`."""
        return np.unique(np.concatenate([design.answering for design in self.designs]))

    @cached_property
    def everyone(self) -> summaries.Everyone | None:
        """All persons who were fitted, if `data` is only a sample of them."""
        return summaries.read_everyone(self.idata)

    def summary_of_data(self) -> summaries.PersonSummary:
        """Give the summaries of the persons in `data`."""
        summary = summaries.read_summary(self.idata, self.mode or 0)
        if self.everyone is None:
            return summary
        return summary.of(self.everyone.tallies.index.get_indexer(self.data.persons))

    def refuse_summarised(self, what: str, remedy: str) -> Self:
        """Refuse a fit without draws of its persons."""
        if self.summarised:
            raise ValueError(f"{what} takes draws of all persons, and this fit has none. {remedy}")
        return self

    def mean_positions(self, name: str) -> Array:
        """Give the posterior mean of z or of w."""
        if name == "z" and self.summarised:
            return self.summary_of_data().mean[:, -self.form.ndim :]
        return self.by_chain(name).mean(axis=(0, 1))

    def positions(self, name: str, most: int) -> Array:
        """Give draws of z or of w. Summarised persons' are normal."""
        if name == "z" and self.summarised:
            return self.summary_of_data().normal_positions(most, np.random.default_rng(0))
        return self.joint(most, [name])[name]

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        """Also mark the reversed items, if the table is by item."""
        return with_marks(super().marked(table), reversed_items(self.data))

    @property
    def traits(self) -> list[str]:
        """The names of the traits; none if there is only one."""
        return list(map(str, self.idata["constant_data"].indexes.get("trait", [])))

    def trait_of(self, item: int) -> str:
        """Name the trait that an item chiefly measures; "theta" if that is the same for all."""
        loadings = self.design.structure.loadings
        if self.form.traits:
            return self.form.traits[item]
        if loadings is None or self.form.other_traits or (np.count_nonzero(loadings, 1) != 1).any():
            return "theta"
        return self.traits[loadings[item].argmax()]

    def trait_column(self, item: int) -> int:
        """Give the place of that trait in theta."""
        trait = self.trait_of(item)
        return self.traits.index(trait) if trait in self.traits else 0

    def predictor(self, most: int | None = None) -> Predictor:
        """Make a predictor from at most `most` draws."""
        return Predictor(self.design, self.joint(most))

    def sampled(self, count: int, rng: np.random.Generator) -> Predictor:
        """Make a predictor from `count` different draws, taken at random."""
        return Predictor(self.design, self.at_random(count, rng))

    def trait_prior(self, most: int | None, what: str) -> dict[str, Array]:
        """Give draws of what the fit has of the persons' prior, or say why `what` cannot be done.

        A factory's model that was changed is taken to keep the factory's prior for other persons.
        """
        names = self.description.trait_prior
        if names is None and self.description.origin in ("changed", "joint_part"):
            possible = prior_names(self.design.structure)
            declared = [name for name in possible if name in self.description.roles]
            if fixed := [name for name in declared if name not in self]:
                raise ValueError(
                    f"{fixed[0]} was fixed by hand, so the fit lacks the persons' prior. Leave it "
                    "free."
                )
            names = {name: name for name in possible if name in self}
        if names is None:
            raise ValueError(f"{what} takes {NORMAL_PERSONS}, which this model does not have.")
        draws = self.joint(most, names.values())
        return {key: draws[name] for key, name in names.items() if name in draws}

    @cached_property
    def placed_items(self) -> Array:
        """The positions of the items that have a place on the map."""
        return np.flatnonzero(self.data.informative)

    @cached_property
    def placed_persons(self) -> Array:
        """The positions of the persons that have a place on the map."""
        return self.data.answering(self.placed_items)


NORMAL_PERSONS = "independent persons with a normal trait and standard normal positions"
