"""Posterior predictive checks of network models."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.errors import listing
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.networks.answers import AnswerNetworkFit
from lsirm_pymc.results.networks.joint import response_part
from lsirm_pymc.results.networks.ties import TieFit
from lsirm_pymc.stats.checks.items import GoodnessOfFit, check_items
from lsirm_pymc.stats.checks.pairs import LEVEL, check_table

_MOST_SHOWN = 10  # statistics


@dataclass(frozen=True, repr=False, eq=False)
class NetworkChecks:
    """Predictive checks of a network model, in tables like those of `GoodnessOfFit`.

    Attributes
    ----------
    statistics : DataFrame
        For ties: density, the SDs of the degrees, reciprocity and transitivity. For `dlsjm`, the
        density of each item's network; for an item network, the items' correlations.
    checked : str
        What those are.
    degrees : dict of DataFrame
        The share of persons with each degree.
    responses : GoodnessOfFit or None
        The checks of a joint model's answers.
    """

    statistics: pd.DataFrame
    checked: str
    degrees: dict[str, pd.DataFrame] = field(default_factory=dict)
    responses: GoodnessOfFit | None = None

    def describe(self) -> list[str]:
        """Tell the outcome, one check to a line."""
        flagged = self.statistics["flagged"]
        line = f"{self.checked.lower()}: {flagged.sum()} of {len(flagged):,} flagged"
        if self.degrees and flagged.any():
            line += f" ({listing(flagged.index[flagged])})"
        return [line, *(self.responses.describe() if self.responses else [])]

    def __repr__(self) -> str:
        table = self.statistics
        blocks = [
            f"Posterior predictive checks: {table['flagged'].sum()} of {len(table)} flagged, where "
            f"a model that fits gives up to {LEVEL:.0%}."
        ]
        shown = table if len(table) <= _MOST_SHOWN else table[table["flagged"]].head(_MOST_SHOWN)
        if len(shown):
            blocks.append(shown.round(3).to_string())
        if self.responses:
            blocks.append(str(self.responses))
        return "\n".join(blocks)


def tie_statistics(
    ties: Array, known: Array, directed: bool
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Measure (draw, person, person) ties on the `known` pairs; and count the persons by degree."""
    x = (ties * known).astype("f4")

    def share(part: Array, among: Array) -> Array:
        return part.sum(axis=(1, 2)) / np.maximum(among.sum(axis=(1, 2)), 1)

    if directed:
        degrees = {"out-degree": x.sum(axis=2), "in-degree": x.sum(axis=1)}
    else:
        degrees = {"degree": x.sum(axis=2)}
    statistics = {"density": share(x, known[None])}
    statistics |= {f"SD of {name}": degree.std(axis=1) for name, degree in degrees.items()}
    if directed:
        statistics["reciprocity"] = share(x * x.swapaxes(1, 2), x * known.T)
    paths = x @ x
    statistics["transitivity"] = share(paths * x, paths * known)

    def distribution(degree: Array) -> Array:
        counts = [np.bincount(row, minlength=len(known)) for row in degree.astype(int)]
        return np.array(counts) / len(known)

    return statistics, {name: distribution(degree) for name, degree in degrees.items()}


def check_ties(fit: TieFit, draws: int, rng: np.random.Generator) -> NetworkChecks:
    """Check a model of ties, and any answers that are joined to them."""
    answers = None
    if fit.description.items:
        answers = check_items(ItemFit(response_part(fit.idata), mode=None), draws, rng)
    network = fit.network
    known = ~np.isnan(network.ties)

    def measured(ties: Array) -> tuple[Array, ...]:
        statistics, degrees = tie_statistics(ties, known, network.directed)
        return np.column_stack(list(statistics.values())), *degrees.values()

    statistics, degrees = tie_statistics((network.ties == 1)[None], known, network.directed)
    replicated, *replicated_degrees = map(
        np.concatenate, zip(*map(measured, fit.replicates(draws, rng)), strict=True)
    )
    tables = {}
    for (name, observed), drawn in zip(degrees.items(), replicated_degrees, strict=True):
        highest = np.flatnonzero(observed[0] + drawn.mean(axis=0) > 1e-3)[-1]
        tables[name] = check_table(observed, drawn, pd.RangeIndex(len(known), name=name)).iloc[
            : 1 + highest
        ]
    table = check_table(
        np.column_stack(list(statistics.values())), replicated, pd.Index(statistics)
    )
    return NetworkChecks(table, "Statistics of the ties", tables, answers)


def check_answer_network(
    fit: AnswerNetworkFit, draws: int, rng: np.random.Generator
) -> NetworkChecks:
    """Check a model that makes a network of the answers."""
    observed, replicated, names = fit.replicates(draws, rng)
    return NetworkChecks(check_table(observed[None], replicated, names), fit.model.checked)
