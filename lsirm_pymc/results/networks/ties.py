"""The fit of a model of ties, perhaps joined with item responses."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

from lsirm_pymc.core.aliases import Array, Draws
from lsirm_pymc.core.arrays import NUMPY, softplus
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.models.networks.ties import TieModel, draw_ties, given_reverse
from lsirm_pymc.models.registry import model_named
from lsirm_pymc.results.fit import NUMBERS_IN_A_BLOCK, Folds, LogLikelihood, Points, check_by
from lsirm_pymc.results.intervals import affordable, beside_info
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.layout import read_network
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.networks.joint import response_part

_AT_ONCE = 1_000_000  # numbers


class TieFit(NetworkFit):
    """A fit whose observations are the known ties."""

    observation = "tie"

    @property
    def model(self) -> TieModel:
        """The model's entry in the zoo."""
        return model_named(self.description.name, TieModel, "model of ties")  # type: ignore[type-abstract]

    @cached_property
    def _network_and_covariates(self) -> tuple[Network, dict[str, Array]]:
        return read_network(self.idata)

    @property
    def network(self) -> Network:
        """The ties."""
        return self._network_and_covariates[0]

    @property
    def sources(self) -> list[Responses | Network]:
        return [self.network, self.responses] if self.has_items else [self.network]

    def rebuilder(self) -> Callable[[], pm.Model]:
        network, covariates = self._network_and_covariates
        if self.has_items:
            network = replace(network, responses=self.responses)
        return partial(self.model.build, network, covariates, self.form, self.description.items)

    # ---- Tables and the map

    def _item_fit(self) -> ItemFit | None:
        """Give the answers' side, if that is an item response model in its own right."""
        if self.form.response is None or self.form.squared_responses:
            return None
        return ItemFit(response_part(self.idata), self.mode)

    def item_table(self, ci_prob: float) -> pd.DataFrame:
        if item_fit := self._item_fit():
            return item_fit.item_table(ci_prob)
        return super().item_table(ci_prob)

    def person_table(self, ci_prob: float) -> pd.DataFrame:
        info = self.network.person_info
        if item_fit := self._item_fit():
            table = item_fit.person_table(ci_prob)
            info = info.drop(columns=self.responses.person_info.columns)
        else:
            table = self.person_estimates(ci_prob)
        tied = self.network.ties == 1
        if self.network.directed:
            table = table.assign(out_degree=tied.sum(axis=1), in_degree=tied.sum(axis=0))
        else:
            table = table.assign(degree=tied.sum(axis=1))
        return beside_info(table, info)

    def points(self) -> Points:
        tied = self.network.ties == 1
        lines = pd.DataFrame(np.argwhere(np.triu(tied | tied.T)), columns=["a", "b"])
        return self.person_points(self.model.view(self.form), lines)

    # ---- Prediction

    def _evenly(self, most: int) -> dict[str, Array]:
        every = -(-self.n_joint // most)
        return {name: self[name][::every] for name in self.description.inputs}

    def _batches(self, inputs: Draws) -> Iterator[tuple[Array, Draws]]:
        network, covariates = self._network_and_covariates
        size = 1 + _AT_ONCE // network.ties.size
        for first in range(0, len(next(iter(inputs.values()))), size):
            some = {name: values[first : first + size] for name, values in inputs.items()}
            yield np.asarray(self.model.logits(NUMPY, some, self.form.ndim, covariates)), some

    def logits(self, most: int) -> Iterator[tuple[Array, Draws]]:
        """Yield eta as (draw, person, person) and its inputs, a few of `most` draws at a time."""
        return self._batches(self._evenly(most))

    def _given_the_rest(self, most: int) -> Iterator[Array]:
        """Yield the logit of each tie, given all the others that are known."""
        reverse = self.network.ties.T
        for eta, inputs in self.logits(most):
            yield np.asarray(
                given_reverse(NUMPY, eta, inputs, np.nan_to_num(reverse), ~np.isnan(reverse))
            )

    def replicates(self, most: int, rng: np.random.Generator) -> Iterator[Array]:
        """Yield networks as (draw, person, person), a few of `most` at a time."""
        for eta, inputs in self.logits(most):
            yield self._mirrored(draw_ties(eta, inputs, rng))

    def _mirrored(self, ties: Array) -> Array:
        if self.network.directed:
            return ties
        return np.triu(ties) | np.triu(ties).swapaxes(-1, -2)

    def _as_table(self, values: Array) -> pd.DataFrame:
        np.fill_diagonal(values, np.nan)
        return pd.DataFrame(values, self.network.persons, self.network.persons)

    def expected(self) -> pd.DataFrame:
        total = np.zeros(self.network.ties.shape)
        count = 0
        for eta in self._given_the_rest(2000):
            total += expit(eta).sum(axis=0)
            count += len(eta)
        return self._as_table(total / count)

    def imputed(self, count: int, rng: np.random.Generator) -> list[pd.DataFrame]:
        ties = self.network.ties
        tables = []
        for eta, inputs in self._batches(self.at_random(count, rng)):
            drawn = self._mirrored(draw_ties(eta, inputs, rng, known=ties))
            tables += [self._as_table(network.astype(float)) for network in drawn]
        return tables

    def observations(self) -> pd.DataFrame:
        network = self.network
        ids = np.array(network.persons.map(str))[np.array(network.cells)]
        first, second = ids if network.directed else np.sort(ids, axis=0)
        value = network.ties[network.cells]
        return pd.DataFrame({"first": first, "second": second, "value": value, "discrete": True})

    def _check_by(self, by: str) -> None:
        if check_by(by) != "cell":
            raise ValueError(
                f"by={by!r} is for item response fits. A network is predicted tie by tie."
            )

    def log_likelihood(self, by: str) -> LogLikelihood:
        self._check_by(by)
        a, b = self.network.cells
        sign = 1 - 2 * self.network.ties[a, b]
        most = affordable(len(a), 4e7, 400, 4000)
        values = np.vstack([-softplus(sign * eta[:, a, b]) for eta in self._given_the_rest(most)])
        blocks = np.array_split(values, 1 + values.size // NUMBERS_IN_A_BLOCK, axis=1)
        return LogLikelihood(
            [block.copy for block in blocks], len(values), lambda: 1.0, "Use kfold."
        )

    def folds(self, k: int, by: str) -> Folds:
        self._check_by(by)
        # A pair's two ties depend on each other, so they are held out together.
        ids = np.array(self.network.persons.map(str))[np.array(self.network.cells)]
        pairs, pair = np.unique(np.sort(ids.astype(str), axis=0), axis=1, return_inverse=True)
        fold = (np.random.default_rng(0).permutation(pairs.shape[1]) % k)[pair.ravel()]
        return Folds(fold, fold)
