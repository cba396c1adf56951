"""All that a report tells an exam board of one fit, and what to do about it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from lsirm_pymc.core.printing import Block, Printed
from lsirm_pymc.data.adaptive import is_adaptive
from lsirm_pymc.data.options import better_keys
from lsirm_pymc.data.relations import Column, relation, sampled_table, standardised
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import listing
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.items.redrawing import with_person_draws
from lsirm_pymc.stats.checks.pairs import MOST_ITEMS
from lsirm_pymc.stats.compare.saved import saved_analysis
from lsirm_pymc.stats.exam.dependence import DependenceChecks, dependence_of, linked_sets
from lsirm_pymc.stats.exam.item_fit import misfit_of_items
from lsirm_pymc.stats.exam.person_fit import PERSON_LEVEL, misfit_of_persons
from lsirm_pymc.stats.exam.reliability import reliability_of
from lsirm_pymc.stats.groups.overview import Overview

_MOST_NAMED = 10
_MOST_LISTED = 20  # items of one set
_CHECKED_PERSONS = 3000  # of many
_WEAK = 0.1  # an item's correlation with what the others predict of it
_CLEAR = 3.0  # standard errors
_COMMONEST = 0.9  # the share of an item's commonest answer, above which it cannot correlate well


class Action(NamedTuple):
    """What to look at, and why."""

    subject: str
    why: str


def weak_items(data: Responses) -> dict[str, float]:
    """Name the items that hardly relate to the others, and clearly less than a typical one."""
    if len(data.items) > MOST_ITEMS or is_adaptive(data):
        return {}
    items = np.flatnonzero(data.informative)
    table = sampled_table(
        [Column(data.person[x], data.value[x]) for x in map(data.cells_of, items.tolist())]
    )
    seen = ~np.isnan(table)
    scores = standardised(table)
    columns = np.arange(len(items))
    r = np.array([relation(scores, seen, column, columns) for column in range(len(items))])
    is_clear = (np.median(r) - r) * np.sqrt(seen.sum(axis=0)) > _CLEAR
    commonest = np.array([pd.Series(x).value_counts(normalize=True).max() for x in table.T])
    weak = (r < _WEAK) & is_clear & (commonest < _COMMONEST)
    return dict(zip(data.items[items[weak]], r[weak].tolist(), strict=True))


class Review(Printed):
    """A fit's tables and checks, each computed once. A check that cannot be made is None."""

    def __init__(self, idata: xr.DataTree) -> None:
        self.fit = ItemFit(idata)
        self._all_modes = ItemFit(idata, mode=None)
        self._can_check = not self.fit.record.unchecked
        self._saved = saved_analysis(idata).get("dependence")

    @cached_property
    def items(self) -> pd.DataFrame:
        """The item table."""
        return self.fit.item_table(CI_PROB)

    @cached_property
    def overview(self) -> Overview:
        """The tables on any groups and waves."""
        return Overview.of(self.fit)

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """The table of reliabilities."""
        return reliability_of(self.fit)

    @cached_property
    def item_fit(self) -> pd.DataFrame | None:
        """The items' fit."""
        return misfit_of_items(self._all_modes) if self._can_check else None

    @cached_property
    def person_fit(self) -> pd.DataFrame | None:
        """The fit of the persons or, if they were integrated out, of some."""
        if not self._can_check:
            return None
        rng = np.random.default_rng(0)
        return misfit_of_persons(with_person_draws(self._all_modes, _CHECKED_PERSONS, 24, rng))

    @property
    def is_net_of_map(self) -> bool:
        """Whether `dependence` is only what the map leaves over."""
        return self.fit.has_map and not self._saved

    @cached_property
    def dependence(self) -> DependenceChecks | None:
        """The checks that `analyse` made without the map, or else this fit's own."""
        if self._saved:
            return DependenceChecks.from_saved(self._saved)
        if not self._can_check or len(self.fit.data.items) > MOST_ITEMS:
            return None
        return dependence_of(self._all_modes)

    @cached_property
    def better_keys(self) -> dict[str, str]:
        """The items whose key is probably wrong, with the better option."""
        return better_keys(self.fit.data)

    def _on_items(self) -> Iterator[Action]:
        data = self.fit.data
        for item, option in self.better_keys.items():
            yield Action(
                item,
                f"Check its key: abler persons choose option {option}. If it is wrong, mend it and "
                "run again before you read on, as it affects every score and reliability.",
            )
        if self.fit.form.anchors:
            for name, drift in self.items.query("drifted")["drift"].items():
                yield Action(
                    str(name),
                    f"This anchor's easiness has moved by {drift:+.2f} since the earlier fit, "
                    "which biases the link. If it is not the same item, rename it and fit again.",
                )
        for item in data.suspect_reversed:
            yield Action(item, "It runs against related items. Reverse it, if it is so worded.")
        for item, r in weak_items(data).items():
            why = f"It hardly relates to the other items (r = {r:.2f}). Review it, or leave it out."
            if item not in self.better_keys:
                yield Action(item, why)
        if self.item_fit is not None:
            for name, reason in self.item_fit.query("flagged")["reason"].items():
                yield Action(str(name), f"It does not fit: {reason}.")
        for name, note in data.item_notes[data.item_notes != ""].items():
            yield Action(str(name), f"It has {note}.")

    def _on_dependence(self, found: DependenceChecks) -> Iterator[Action]:
        beyond = "the trait and the map explain" if self.is_net_of_map else "the trait explains"
        sets = linked_sets(found.pairs["q3"], self.fit.data.items)
        for items, q3 in sets[:_MOST_NAMED]:
            subject = " and ".join(items)
            size = f"Q3 = {q3.max():.2f}"
            if len(items) > 2:
                subject = listing(items, _MOST_LISTED)
                size = f"in {len(q3)} of their {comb(len(items), 2)} pairs; Q3 up to {q3.max():.2f}"
            yield Action(
                subject,
                f"They go together more than {beyond} ({size}). See whether they share a passage, "
                "a topic or wording, or one gives another away.",
            )
        if (more := len(sets) - _MOST_NAMED) > 0:
            yield Action(f"{more:,} more pairs or sets", "They do so too, but less.")
        flagged = found.checks["flagged"]
        if flagged.get("speededness"):
            in_order = self.fit.data.items
            yield Action(
                f"The last items, from {in_order[-(len(in_order) // 5)]} on",
                "They go together more than the first, as when time runs out. Check the limit.",
            )
        if flagged.get("testlets"):
            yield Action(
                f"The groups of {found.groups}",
                f'Their items go together. Fit them with testlets="{found.groups}", and compare.',
            )

    def _on_persons(self, table: pd.DataFrame) -> Iterator[Action]:
        count = int(table["flagged"].sum())
        checked = table["p"].count()
        if stats.binom.sf(count - 1, checked, PERSON_LEVEL) < 0.01 and count > 0.015 * checked:
            yield Action(
                f"{count:,} of {checked:,} persons checked",
                f"Their answers are very unlikely; chance gives {PERSON_LEVEL * checked:,.0f}. "
                f"The worst are {listing(table['lz'].nsmallest(min(count, 5)).index)}.",
            )

    @cached_property
    def actions(self) -> list[Action]:
        """What to look at. An item has all its reasons in one entry."""
        by_item: dict[str, list[str]] = {}
        for item, why in self._on_items():
            by_item.setdefault(item, []).append(why)
        actions = [Action(item, " ".join(reasons)) for item, reasons in by_item.items()]
        if self.dependence is not None:
            actions += self._on_dependence(self.dependence)
        if self.person_fit is not None:
            actions += self._on_persons(self.person_fit)
        return actions

    def blocks(self) -> Sequence[Block]:
        if not self.actions:
            return ["No item, pair of items or group of persons stands out."]
        lines = [f"{subject}: {why}" for subject, why in self.actions[:_MOST_NAMED]]
        if (more := len(self.actions) - _MOST_NAMED) > 0:
            lines.append(f"The report has {more} more.")
        return ["\n  ".join(["What to look at:", *lines])]
