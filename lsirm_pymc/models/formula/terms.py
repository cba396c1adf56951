"""A formula's terms, as sparse linear maps from their coefficients to the predictor's inputs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import DataError, listing
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.formula.covariates import Column, Covariates
from lsirm_pymc.models.formula.population import Population
from lsirm_pymc.models.formula.syntax import split_formula

INTERCEPT = Column("Intercept")
GENERAL = Column("general")
COHORT_MEAN = "cohort_mean"


def _is_person(group: str) -> bool:
    return group.strip(" `") in ("person", "id")


def _group_columns(group: str) -> list[str]:
    return [name.strip(" `") for name in group.split(":")]


def group_label(group: str) -> str:
    """Give the word for a group in the names of variables, as person_type for ``person:type``."""
    return re.sub(r"\W", "_", "_".join(_group_columns(group)))


def coefficients_name(label: str) -> str:
    """Name the variable that holds the coefficients that vary by a group."""
    return f"{label}_effect"


def _refuse_constant(names: list[str], side: str, written: str) -> None:
    if names:
        raise DataError(
            f"{listing(names)} is constant within each {side}, so its effect cannot vary by "
            f"{side}. Take it out of {written}."
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """The group of each person or item. One unnamed level stands for no grouping."""

    codes: Array
    levels: Sequence[str] = ("",)


@dataclass(eq=False)
class Term:
    """Columns whose coefficients vary over groups; the fixed effects are a term with one group.

    `maps` turns the flattened (group, column) coefficients into a part of each input.
    """

    group: str
    columns: list[Column]
    persons: Grouping
    items: Grouping
    correlated: bool = False
    with_beta: bool = False  # whether beta is the term's intercept
    testlets: bool = False  # whether each group of items has SDs of its own
    maps: dict[str, sparse.coo_array] = field(default_factory=dict)

    @property
    def variable(self) -> str:
        """The name of the variable with its coefficients."""
        if self.group == COHORT_MEAN:
            return COHORT_MEAN
        return coefficients_name(self.group) if self.group else "effect"

    @property
    def levels(self) -> list[str]:
        """The names of the groups."""
        pairs = ((a, b) for a in self.persons.levels for b in self.items.levels)
        return [":".join(filter(None, pair)) for pair in pairs]


def _trait_columns(form: ItemForm) -> list[Column]:
    """Give the items' loadings on each trait that a form names."""
    main = form.traits or ("",) * len(form.families)
    others = form.other_traits or ((),) * len(main)
    if GENERAL.name in chain(*others) and not form.traits:
        raise DataError(f"A testlet or specific trait is called {GENERAL.name!r}. Rename it.")
    columns = [GENERAL] if form.other_traits and not form.traits else []
    for name in dict.fromkeys(chain(form.traits or (), *others)):
        loads = np.array(main) == name
        if not form.own_slopes:
            loads |= [name in of_item for of_item in others]
        columns.append(Column(name, "", name, item=loads.astype(float)))
    return columns


class Terms:
    """A model's traits and formula, read against its data.

    With `new` persons, what is given by person is given for those in place of the data's own.
    """

    def __init__(self, data: Responses, form: ItemForm, new: Responses | None = None) -> None:
        items = data.item_info.assign(item=pd.Categorical(data.items, data.items))
        self.traits = _trait_columns(form)
        self.correlated_traits = bool(form.traits)
        self.varying = list[Term]()
        if form.traits:
            items["trait"] = pd.Categorical(form.traits, list(dict.fromkeys(form.traits)))
        self._tables = Covariates(data, items, new)
        self.population = Population(data, form, self._tables, new)
        self._items_differ = bool(form.items_differ)
        self._ids = data.persons if new is None else data.persons.append(new.persons)
        self._ungrouped = (
            Grouping(np.zeros(self._tables.rows, int)),
            Grouping(np.zeros(len(items), int)),
        )
        self._shown = slice(None) if new is None else slice(len(data.persons), None)
        self.person_covariates: dict[str, Array] = {}
        self.item_covariates: dict[str, Array] = {}
        self.answer_covariates: dict[str, Array] = {}

        fixed, varying = split_formula(form.formula or "")
        self._general = any(x.terms == "1" and _is_person(x.group) for x in varying)
        if self._general and form.traits:
            raise DataError(
                "(1 | person) asks for a general trait beside those of traits=. Leave it out for "
                "correlated traits, or leave out traits= and write "
                "(1 | person) + (0 + COLUMN || person)."
            )
        for term in varying:
            self._add_varying(*term)
        if form.anchors:
            self.varying.append(Term(COHORT_MEAN, [INTERCEPT], *self._ungrouped))
        intercept, columns = self._tables.columns(fixed)
        if not intercept:
            raise DataError("The model always has an intercept. Take 0 or -1 out of the formula.")
        self.fixed = Term("", columns, *self._ungrouped)
        self._map_all()

    def _grouping(self, side: str, names: list[str]) -> Grouping:
        if not names:
            return self._ungrouped[0] if side == "person" else self._ungrouped[1]
        if _is_person(names[0]):
            labels = self._ids.map(str)
            fitted = self._tables.fitted
        else:
            frames = self._tables.frames(side, names)
            labels = pd.concat(frames).astype(str).agg(":".join, axis=1)
            fitted = len(frames[0])
        codes, levels = pd.factorize(labels)
        if (codes[fitted:] > codes[:fitted].max()).any():
            raise DataError(
                f"The fit has no effect for {':'.join(names)} "
                f"{listing(levels[codes[:fitted].max() + 1 :])}. Fit these persons with the others."
            )
        if len(levels) < 2:
            raise DataError(f"{':'.join(names)} has a single level, so nothing can vary by it.")
        return Grouping(codes, list(levels))

    def _add_varying(self, expression: str, group: str, correlated: bool) -> None:
        intercept, columns = self._tables.columns(expression)
        written = f"({expression} | {group})"
        names = _group_columns(group)
        by = {"person": list[str](), "item": list[str](), "answer": list[str]()}
        for name in names:
            by["person" if _is_person(name) else self._tables.side_of(name)].append(name)
        if of_answers := by.pop("answer") + [x.name for x in columns if x.by_answer]:
            raise DataError(
                f"{listing(of_answers)} varies from answer to answer, so it can only have fixed "
                f"effects. Take it out of {written}; an interaction such as a:b is allowed."
            )
        if any(map(_is_person, names)):
            _refuse_constant([x.name for x in columns if not x.item_name], "person", written)
        if "item" in names:
            _refuse_constant([x.name for x in columns if not x.person_name], "item", written)

        if names == ["item"]:
            with_beta = intercept
            if not intercept:
                # One effect for each level says the same as beta and contrasts.
                contrasts = self._tables.columns(re.sub(r"\b0\s*\+|-\s*1\b", "", expression))[1]
                with_beta = len(contrasts) < len(columns)
                columns = contrasts
        else:
            with_beta = False
            columns = [INTERCEPT, *columns] if intercept else columns
        if _is_person(group):
            self._set_traits(columns, correlated)
        elif columns:
            label = group_label(group)
            if any(term.group == label for term in self.varying):
                label += "_2"
            persons, items = (self._grouping(side, by[side]) for side in by)
            testlets = any(map(_is_person, names)) and bool(by["item"])
            self.varying.append(
                Term(label, columns, persons, items, correlated, with_beta and correlated, testlets)
            )

    def _set_traits(self, columns: list[Column], correlated: bool) -> None:
        if columns == [INTERCEPT]:
            return
        if self.traits:
            raise DataError(
                "Give person effects once: with traits=, testlets= or one (... | person)."
            )
        if wrong := [x.name for x in columns if x.person_name]:
            raise DataError(f"(... | person) takes properties of items, and not {listing(wrong)}.")
        if columns[0] is not INTERCEPT:
            if (np.sum([x.item for x in columns], axis=0) == 1).all() and not self._general:
                columns = [
                    replace(x, name=re.sub(r"[^:\[]*\[(.*?)\]", r"\1", x.name)) for x in columns
                ]
            elif correlated and len(columns) > 1:
                raise DataError(
                    f"The effects of {listing(x.name for x in columns)} by person cannot correlate "
                    "with each other and not with the general trait. Write || to make all "
                    "independent; or, without (1 | person), give each item one trait."
                )
            else:
                columns = [INTERCEPT, *columns]
                correlated = False
        self.traits = columns
        self.correlated_traits = correlated

    def _map_all(self) -> None:
        terms = [self.fixed, *self.varying]
        entries = [self._entries(term) for term in terms]
        n_items = len(self._ungrouped[1].codes)
        shapes = {
            "theta": (self._tables.rows, 1),
            "beta": (n_items, 1),
            "item_effects": (n_items, len(self.person_covariates)),
            "person_effects": (self._tables.rows, len(self.item_covariates)),
            "answer_effects": (1, len(self.answer_covariates)),
        }
        for term, found in zip(terms, entries, strict=True):
            for name, parts in found.items():
                rows, width = shapes[name]
                row = np.concatenate([np.arange(rows) * width + slot for slot, _, _ in parts])
                index, weight = (
                    np.concatenate([np.broadcast_to(part[k], rows) for part in parts])
                    for k in (1, 2)
                )
                size = rows * width, len(term.levels) * len(term.columns)
                matrix = sparse.csr_array((weight, (row, index)), size)
                matrix.eliminate_zeros()
                if name in ("theta", "person_effects"):
                    matrix = matrix[width * (self._shown.start or 0) :]
                term.maps[name] = matrix.tocoo()

    def _entries(self, term: Term) -> dict[str, list[tuple[int, Array, Array | float]]]:
        """For each input, list (its column, each row's coefficient, each row's weight)."""
        found: dict[str, list[tuple[int, Array, Array | float]]] = defaultdict(list)
        persons = term.persons
        items = term.items
        width = len(term.columns)
        n_person = len(persons.levels)
        n_item = len(items.levels)
        fixed = term is self.fixed

        def slot(table: dict[str, Array], name: str, level: str, values: Array) -> int:
            key = ":".join(filter(None, (name, level and f"{term.group}[{level}]")))
            table.setdefault(key, values)
            return list(table).index(key)

        for k, column in enumerate(term.columns):
            by_person = persons.codes * n_item * width + k
            by_item = items.codes * width + k
            centre = self.mean(column) if fixed else 0.0
            if column.by_answer:
                centred = np.nan_to_num(column.in_cells() - centre)
                at = slot(self.answer_covariates, column.name, "", centred)
                found["answer_effects"].append((at, np.array(k), 1.0))
                continue
            of_persons_alone = not column.item_name and n_item == 1
            of_items_alone = not column.person_name and n_person == 1
            if of_persons_alone:
                found["theta"].append((0, by_person, column.person - centre))
                continue
            if fixed or of_items_alone:
                # beta is the easiness for the average person.
                average = self._person_mean(column.person) * column.item
                found["beta"].append((0, by_item, average - centre))
            if of_items_alone:
                continue

            # A product of both sides takes a covariate for each group of the side with fewer.
            if n_person <= n_item:
                for g, level in enumerate(persons.levels):
                    values = (persons.codes == g) * column.person
                    centred = values - self._person_mean(values)
                    at = slot(self.person_covariates, column.person_name, level, centred)
                    found["item_effects"].append((at, by_item + g * n_item * width, column.item))
            else:
                for g, level in enumerate(items.levels):
                    values = (items.codes == g) * column.item
                    at = slot(self.item_covariates, column.item_name, level, values)
                    found["person_effects"].append((at, by_person + g * width, column.person))
        return found

    @property
    def abilities(self) -> Array:
        """Mark the traits that are an ability, and not a slope on a property of items."""
        return Structure(loadings=self._loadings()).abilities

    def _loadings(self) -> Array | None:
        ones = np.ones(len(self._ungrouped[1].codes))
        return np.column_stack([x.item * ones for x in self.traits]) if self.traits else None

    def _person_mean(self, values: Array | float) -> float:
        return float(np.mean(np.atleast_1d(values)[: self._tables.fitted]))

    def mean(self, column: Column) -> float:
        """Average a column over all persons and items, or over the answers that it varies by."""
        if column.by_answer:
            return float(np.nanmean(column.in_cells()[: self._tables.fitted]))
        return self._person_mean(column.person) * float(np.mean(column.item))

    def _mean_products(self, columns: list[Column]) -> Array:
        """Average the product of each two columns over the cells."""
        if any(column.by_answer for column in columns):
            cells = np.array(np.broadcast_arrays(*(x.in_cells() for x in columns)))
            answered = cells[:, np.isfinite(cells).all(axis=0)]
            return answered @ answered.T / answered.shape[1]
        gram = np.ones((len(columns),) * 2)
        for side, grouping in zip(("person", "item"), self._ungrouped, strict=True):
            table = np.array([getattr(x, side) * np.ones(len(grouping.codes)) for x in columns])
            gram *= table @ table.T / table.shape[1]
        return gram

    def standardiser(self) -> Array:
        """Give the matrix that turns coefficients of like size into the fixed effects.

        Each interaction is taken net of the terms below it, so that the prior of a main effect is
        on its average, wherever the covariates have their zeros.
        """
        columns = self.fixed.columns
        gram = self._mean_products([INTERCEPT, *columns])
        covariance = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
        spread = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
        correlation = covariance / np.outer(spread, spread)
        matrix = np.eye(len(columns))
        if np.linalg.eigvalsh(correlation)[0] < 1e-10:
            tied = np.abs(np.linalg.eigh(correlation)[1][:, 0]) > 1e-3
            raise DataError(
                f"The effects of {listing(columns[k].name for k in np.flatnonzero(tied))} "
                "cannot be told apart. Leave one out, and give each interaction its main effects."
            )
        order = np.array([x.order for x in columns])
        for k in np.unique(order)[1:]:
            lower = order < k
            of_order = order == k
            slopes = np.linalg.solve(
                correlation[np.ix_(lower, lower)], correlation[np.ix_(lower, of_order)]
            )
            matrix[np.ix_(lower, of_order)] = -slopes * spread[of_order] / spread[lower, None]
        return matrix / [x.scale for x in columns]

    def structure(self, ndim: int, inner: bool) -> Structure:
        """Give the predictor's fixed tables."""
        tables = (
            [values[self._shown] for values in self.person_covariates.values()],
            list(self.item_covariates.values()),
            [values[self._shown] for values in self.answer_covariates.values()],
        )
        of_persons, of_items, of_answers = (np.stack(x, axis=-1) if x else None for x in tables)
        population = self.population
        n_groups = len(population.groups)
        if population.group is not None:
            n_groups = max(n_groups, population.group.max() + 1)
        return Structure(
            ndim,
            inner,
            self._loadings(),
            of_persons,
            of_items,
            of_answers,
            group=population.group,
            wave=population.wave,
            respondent=population.respondent,
            position_covariates=population.position_covariates(),
            n_versions=int(n_groups) if self._items_differ else 0,
        )
