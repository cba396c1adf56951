"""Sentences of a methods paragraph on the items, and on the groups and waves of a study."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from lsirm_pymc.models.description import Source
from lsirm_pymc.models.formula.population import FEWEST_POOLED
from lsirm_pymc.reports import sources
from lsirm_pymc.results.items.fit import ItemFit

_NAMED_MODELS = {
    "graded": ("graded response model", sources.GRADED),
    "partial_credit": ("partial credit model", sources.PARTIAL_CREDIT),
}


def in_words(things: list[str]) -> str:
    """Join as in "a, b and c"."""
    *others, last = things
    return f"{', '.join(others)} and {last}" if others else last


def on_items(fit: ItemFit, cite: Callable[[Source], str]) -> Iterator[str]:
    """Tell how answers were scored, and name the models of ordered categories."""
    if fit.data.choices is not None:
        yield "Multiple-choice answers were scored against a key."
    for part in fit.design.parts:
        if part.family.name in _NAMED_MODELS:
            name, source = _NAMED_MODELS[part.family.name]
            counts = [len(fit.data.levels[item]) for item in part.items]
            fewest = min(counts)
            most = max(counts)
            span = f"{fewest} to {most}" if fewest < most else str(most)
            yield f"Items with {span} ordered categories followed the {name} {cite(source)}."


def _on_groups(fit: ItemFit) -> str:
    respondent, _ = fit.data.respondents
    _, first_rows = np.unique(respondent, return_index=True)
    sizes = Counter(fit.data.person_info[fit.form.groups].iloc[first_rows])
    if len(sizes) >= FEWEST_POOLED:
        return (
            f"The {len(sizes)} groups of {fit.form.groups} had {min(sizes.values()):,} to "
            f"{max(sizes.values()):,} persons, and their means and SDs were pooled."
        )
    groups = [f"{name} (n = {size:,})" for name, size in sizes.items()]
    return f"The groups of {fit.form.groups} were {in_words(groups)}."


def _on_waves(fit: ItemFit) -> Iterator[str]:
    data = fit.data
    _, wave = fit.design.structure.occasions(len(data.persons))
    answered = np.bincount(wave[data.n_answers > 0], minlength=len(data.waves))
    waves = [f"{name} (n = {n:,})" for name, n in zip(data.waves, answered, strict=True)]
    yield f"The waves were {in_words(waves)}."
    if answered.min() < len(data.respondents[1]):
        yield (
            "Persons who missed a wave were kept, which assumes that missing it depends only on "
            "what was observed."
        )
    if "repeat_sd" in fit:
        yield "Each person had a lasting effect on each item, which is the term repeat_ji."
    yield "Change is that in mean ability since the first wave, on the scale of theta."
    if fit.form.groups:
        yield "Groups were compared by the difference between their changes."


def on_groups_and_waves(fit: ItemFit) -> Iterator[str]:
    """Tell who answered when, what was assumed of the items, and what was compared."""
    form = fit.form
    if form.groups:
        yield _on_groups(fit)
    if form.waves:
        yield from _on_waves(fit)
    alike = []
    if form.groups and not form.items_differ:
        alike.append("in all groups")
    if form.waves:
        alike.append("at all waves")
    if alike:
        yield f"The items were assumed to work alike {in_words(alike)}."
    if form.has_classes and fit.has_map:
        yield "Mean abilities are reported net of the mean distance from the items."
