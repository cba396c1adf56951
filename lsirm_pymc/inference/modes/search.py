"""The search for modes, which goes on until new ones stop turning up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, count, cycle, islice
from typing import NamedTuple

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.mcmc.settings import Settings
from lsirm_pymc.inference.mcmc.warmup import starting_points
from lsirm_pymc.inference.modes.regions import APART, separation
from lsirm_pymc.inference.modes.visits import Explorer, Visit

type Plan = Callable[[np.random.Generator], Visit]

_MOST_CANDIDATES = 6
_BATCH = 4
_FRESH_FIRST = 8
_MOST_STARTS = 400
_BRIEF_STARTS = 12
_NEWS = 10.0  # a new mode is news if its height is within this of the best
_RIVAL = 8.0  # how near the best a rival's height is
_CORNER = 7.0  # how far below its mode's height a visit is still typical
_PILOT_VISITS = 12
_MOST_TRIES = 20


class Candidate(NamedTuple):
    """A mode that may count: draws of its item parameters, and whole vectors to start from."""

    points: Array
    starts: Array


class Findings(NamedTuple):
    """The candidates, best first; the number of starts; and whether the search ran its course."""

    candidates: list[Candidate]
    starts: int
    complete: bool


@dataclass(eq=False)
class _Basin:
    """The visits to one mode, and how many more were started from it."""

    visits: list[Visit] = field(default_factory=list)
    tries: int = 0

    def best(self, most: int) -> list[Visit]:
        return sorted(self.visits, key=lambda visit: -visit.height)[:most]

    @property
    def height(self) -> float:
        """That of the better visits, since the others may have been still on their way in."""
        better = self.best(min(-(-len(self.visits) // 2), _PILOT_VISITS))
        return float(np.mean([visit.height for visit in better]))

    def typical(self) -> list[Visit]:
        """List the best visits, less those that stayed in some lesser corner."""
        floor = self.height - _CORNER
        return [visit for visit in self.best(_PILOT_VISITS + _BATCH) if visit.height >= floor]

    @property
    def features(self) -> Array:
        return np.concatenate([visit.features for visit in self.typical()])

    @property
    def transient(self) -> bool:
        """Whether runs from here mostly end elsewhere."""
        return self.tries >= 2 * _BATCH and len(self.visits) < self.tries / 2

    def candidate(self) -> Candidate:
        visits = sorted(self.typical(), key=lambda visit: visit.line)
        points = np.concatenate([visit.points for visit in visits])
        return Candidate(points, np.array([x.end for x in self.typical()[: 2 * _BATCH]]))


class _Search:
    def __init__(self, explorer: Explorer, settings: Settings, most: int) -> None:
        self.explorer = explorer
        self.settings = settings
        self._most = most
        self.basins: list[_Basin] = []
        self._lines = count()

    def _basin_of(self, visit: Visit) -> _Basin:
        """Find the basin that a visit belongs to among the nearest, or make a new one."""
        middle = visit.features.mean(axis=0)

        def distance(basin: _Basin) -> float:
            return float(np.linalg.norm(basin.best(1)[0].features.mean(axis=0) - middle))

        nearest = sorted(self.basins, key=distance)[:3]
        apart = [separation(visit.features, basin.features) for basin in nearest]
        if apart and min(apart) < APART:
            return nearest[int(np.argmin(apart))]
        self.basins.append(_Basin())
        return self.basins[-1]

    def carry_out(self, plans: Sequence[Plan]) -> bool:
        """Make some visits, and tell whether one found a new mode that rivals the best."""
        bar = self.settings.bar
        bar.total = bar.n + len(plans)
        bar.set_description_str("Searching for modes")
        visits = self.settings.map(lambda plan, rng: plan(rng), plans)
        bar.update(len(plans))
        news = False
        for visit in visits:
            best = max((basin.height for basin in self.basins), default=-np.inf)
            basin = self._basin_of(visit)
            news |= not basin.visits and visit.height > best - _NEWS
            basin.visits.append(visit)
        self.basins.sort(key=lambda basin: -basin.height)
        return news

    def fresh(self, starts: Array) -> list[Plan]:
        return [partial(self.explorer.visit_from_afar, x, next(self._lines)) for x in starts]

    def at_random(self, number: int) -> Array:
        settings = replace(self.settings, chains=number, initvals=None)
        return starting_points(self.explorer.target, settings)

    def rearranged(self, number: int) -> list[Plan]:
        """Plan starts near the best mode and, less often, near the next best."""
        ranks = np.minimum(self.settings.rng.geometric(0.6, number), len(self.basins)) - 1
        visits = [self.basins[rank].best(1)[0] for rank in ranks]
        return [partial(self.explorer.visit_rearranged, x, next(self._lines)) for x in visits]

    def contenders(self) -> list[_Basin]:
        """List the basins that may count. The fewer its visits, the less is known of a height."""
        lasting = [basin for basin in self.basins if not basin.transient] or self.basins[:1]
        floor = lasting[0].height - 10
        near = [x for x in lasting if x.height >= floor - 15 / np.sqrt(len(x.visits))]
        return near[: self._most]

    def patience(self) -> int:
        """Count the starts in a row that must bring no news.

        Many modes hint at more. Where some rival the best, a rarely found one may do so too.
        """
        best, *others = self.basins
        rivals = sum(basin.height > best.height - _RIVAL for basin in others)
        return min(12 + 4 * len(others), 40) + 50 * min(rivals, 2)

    def join_alike(self) -> None:
        """Join contenders that their further visits have shown to be one."""
        for first, second in combinations(self.contenders(), 2):
            both_there = first.visits and second.visits
            if both_there and separation(first.features, second.features) < APART:
                first.visits = first.visits + second.visits
                second.visits = []
        self.basins = sorted((x for x in self.basins if x.visits), key=lambda x: -x.height)

    def continued(self) -> list[Plan]:
        """Plan further visits to the contenders that have too few."""
        plans: list[Plan] = []
        for basin in self.contenders():
            too_few = len(basin.typical()) < _PILOT_VISITS and basin.tries < _MOST_TRIES
            if too_few or not basin.tries:
                basin.tries += _BATCH
                best = islice(cycle(basin.best(_BATCH)), _BATCH)
                plans += [partial(self.explorer.visit, x.end, x.line) for x in best]
        return plans


def search(explorer: Explorer, settings: Settings, brief: bool = False) -> Findings:
    """Find the modes that may count.

    Half the starts are random, and half rearrange a good mode. The search ends after a run of
    starts with no news, and the more modes there are, the longer that run must be. A `brief`
    one makes few starts, and keeps only the best mode.
    """
    state = _Search(explorer, settings, 1 if brief else _MOST_CANDIDATES)
    first = state.at_random(_BATCH)
    if settings.initvals:
        first = np.vstack([starting_points(explorer.target, settings), first])
    state.carry_out(state.fresh(first))
    most = _BRIEF_STARTS if brief else _MOST_STARTS
    starts = len(first)
    quiet = 0

    def is_complete() -> bool:
        return quiet >= state.patience()

    while not is_complete() and starts < most and not settings.out_of_time:
        near = 0 if starts < _FRESH_FIRST else _BATCH // 2
        plans = state.fresh(state.at_random(_BATCH - near)) + state.rearranged(near)
        quiet = 0 if state.carry_out(plans) else quiet + _BATCH
        starts += _BATCH
    complete = is_complete()
    while not settings.out_of_time and (plans := state.continued()):
        state.carry_out(plans)
        state.join_alike()
    return Findings([basin.candidate() for basin in state.contenders()], starts, complete)
