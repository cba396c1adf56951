"""Finding the peaks of a clear map, on few of the persons."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.marginal.climb import Foothold, are_one, contenders, from_afar
from lsirm_pymc.inference.marginal.model import MarginalModel
from lsirm_pymc.inference.marginal.relatives import carried_over
from lsirm_pymc.inference.marginal.table import Table
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.orientation import align_points
from lsirm_pymc.inference.modes.search import search
from lsirm_pymc.inference.modes.visits import Explorer

_SEARCHED_CELLS = 150_000
_MOST_RANDOM_STARTS = 12
_CONFIRMED = 3  # random starts that must reach the best peak


class Found(NamedTuple):
    """Peaks on some of the persons, the number of starts, and whether the search ran its course."""

    footholds: list[Foothold]
    starts: int
    complete: bool


def searched_persons(table: Table) -> int:
    """Count the persons on whom to search."""
    return min(int(_SEARCHED_CELLS * table.n_persons / table.n_cells), table.n_random)


def given_starts(model: MarginalModel, rest: Array, settings: Settings) -> list[Array]:
    """Put the user's starting values of item parameters into points like `rest`."""
    given = settings.initvals or []
    starts = []
    for values in [given] if isinstance(given, Mapping) else given:
        point = rest.copy()
        for name, value in values.items():
            if name not in model.target.thinned:
                model.target.view(point, name)[...] = model.target.unconstrained(name, value)
        starts.append(point)
    return starts


def by_langevin(model: MarginalModel, table: Table, rest: Array, settings: Settings) -> Found:
    """Search a few thousand persons as a small table is searched, and climb from what that finds.

    Any effects of a formula start as in the point `rest`.
    """
    target = model.target
    part = target.part(searched_persons(table), settings.rng)
    few = replace(settings, initvals=None).with_share(0.3)
    findings = search(Explorer(MarginalPosterior(part), None), few)
    starts = []
    for candidate in findings.candidates:
        points = candidate.points.copy()
        align_points(part, points)
        starts.append(carried_over(points.mean(axis=0), part, target, rest))
    starts += given_starts(model, starts[0], settings)
    some = table.first(table.fewest(model.size))
    footholds = [from_afar(model, some, start, settings) for start in starts]
    return Found(footholds, findings.starts, findings.complete)


def at_random(model: MarginalModel, table: Table, settings: Settings) -> Found:
    """Climb from random maps, until several have reached the best peak."""
    some = table.first(table.fewest(model.size))
    footholds: list[Foothold] = []
    while len(footholds) < _MOST_RANDOM_STARTS and not (footholds and settings.out_of_time):
        start = model.origin.copy()
        w = model.target.view(start, "w")
        w += settings.rng.normal(0, 0.5, w.shape)
        starts = [start, *([] if footholds else given_starts(model, start, settings))]
        footholds += [from_afar(model, some, x, settings) for x in starts]
        best = contenders(footholds, 1.0)[0]
        if sum(are_one(best, other) for other in footholds) >= _CONFIRMED:
            return Found(footholds, len(footholds), True)
    return Found(footholds, len(footholds), False)
