"""Who is in which group and wave, and what else moves their position."""

import re
from typing import cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.data.ids import as_text
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.data.scoring import check_names
from lsirm_pymc.data.waves import plain_labels
from lsirm_pymc.errors import DataError, DataWarning, listing, warn
from lsirm_pymc.models.forms import ItemForm
from lsirm_pymc.models.formula.covariates import Column, Covariates
from lsirm_pymc.models.formula.syntax import split_formula

FEWEST_POOLED = 8  # groups
MOST_WAVES = 20


def _group_column(data: Responses, name: str) -> pd.Series:
    """Give each row's group under its id. A respondent's need be written at one wave only."""
    column = data.person_info[name]
    if not data.wave_columns:
        return column
    respondent, ids = data.respondents
    by_respondent = column.groupby(respondent)
    if (moves := by_respondent.nunique() > 1).any():
        raise DataError(
            f"{name!r} changes between the waves for {listing(ids[moves])}, and a group's change "
            "would then be one of its members. Give each person one group, such as their first, "
            f"or leave out groups= and put {name!r} into formula=."
        )
    return by_respondent.transform("first").set_axis(ids[respondent])


def _naturally(name: object) -> list[object]:
    """Give the key by which School 2 comes before School 10."""
    return [int(x) if k % 2 else x for k, x in enumerate(re.split(r"(\d+)", str(name)))]


def _groups_of(data: Responses, name: str) -> pd.Categorical:
    if name in data.items:
        raise DataError(
            f"groups={name!r} was read as an item. Read the table with covariates=[{name!r}]."
        )
    check_names("groups", [name], data.person_info.columns, "columns of person_info")
    if data.wave_columns and name in data.wave_columns:
        raise DataError(
            f"{name!r} holds the ids or the waves, which need no groups=. Leave it out."
        )
    column = _group_column(data, name)
    if (gaps := column.isna()).any():
        raise DataError(
            f"{name!r} is missing for the persons {listing(column.index[gaps].unique())}. Fill it "
            "in, give the gaps a group of their own, or leave them out with exclude=."
        )
    codes, distinct = pd.factorize(column.infer_objects(), sort=True)
    spelled = pd.Index(plain_labels(distinct))
    order = list(spelled.unique())
    if isinstance(order[0], str) and not isinstance(column.dtype, pd.CategoricalDtype):
        order.sort(key=_naturally)
    groups = pd.Categorical(spelled[codes], order)
    names = groups.categories
    if not 2 <= len(names) <= len(data.respondents[1]) / 2:
        raise DataError(
            f"{name!r} makes {len(names)} groups of {len(data.respondents[1])} persons. Give two "
            "or more groups of several persons, or put a number into formula=."
        )
    if (alike := names.map(as_text).str.casefold().duplicated(keep=False)).any():
        raise DataError(
            f"{name!r} has groups that differ only in case: {listing(names[alike])}. Spell each "
            "group in one way."
        )
    return groups


def _position_columns(covariates: Covariates, formula: str) -> list[Column]:
    fixed, varying = split_formula(formula)
    if varying:
        raise DataError(
            "position_formula= takes no (... | group). For positions that vary by group, use "
            "groups=."
        )
    intercept, columns = covariates.columns(fixed)
    wrong = [column.name for column in columns if column.item_name or column.by_answer]
    if wrong or not (columns and intercept):
        raise DataError(
            f"position_formula={formula!r} must name columns of person_info alone, as in "
            '"age + sex".'
        )
    return columns


class Population:
    """A model's groups, waves and covariates of the position, read against its data.

    With `new` persons, what is given by row is given for those. A new person whose group is not
    among many pooled ones has the number after the last.

    Attributes
    ----------
    groups, waves, respondents : pandas.Index
        Their names; empty where the model has none.
    group, wave, respondent : ndarray or None
        Each row's place among those.
    shares : ndarray
        Each group's share of the fitted respondents.
    is_known : ndarray
        Marks, by group and wave, those that the fitted answers, or pooling, tell of.
    position_columns : list of Column
    """

    def __init__(
        self, data: Responses, form: ItemForm, covariates: Covariates, new: Responses | None = None
    ) -> None:
        self._data = data
        self._form = form
        self._shown = slice(None) if new is None else slice(len(data.persons), None)
        self.groups = pd.Index([], name="group")
        self.waves = pd.Index([], name="wave")
        self.respondents = pd.Index([])
        self.group: Array | None = None
        self.wave: Array | None = None
        self.respondent: Array | None = None
        self.shares = np.ones(1)
        self.position_columns = list[Column]()
        if form.groups is not None:
            self._read_groups(form.groups, new)
        if form.waves:
            self._read_waves(data if new is None else new)
        self.is_known = self._known_classes(new)
        if form.ndim and form.position_formula is not None:
            self.position_columns = _position_columns(covariates, form.position_formula)

    @property
    def wave_column(self) -> str:
        """The column of `person_info` that holds the waves."""
        return cast(tuple[str, str], self._data.wave_columns)[1]

    @property
    def is_pooled(self) -> bool:
        """Whether the groups are so many that the spread between them is learned."""
        return len(self.groups) >= FEWEST_POOLED

    def _read_groups(self, name: str, new: Responses | None) -> None:
        groups = _groups_of(self._data, name)
        self.groups = groups.categories.rename("group")
        self.group = groups.codes.astype("int64")
        respondent, respondents = self._data.respondents
        weights = 1 / np.bincount(respondent)[respondent]
        self.shares = np.bincount(self.group, weights) / len(respondents)
        if new is None:
            return
        if name not in new.person_info and not self.is_pooled:
            raise DataError(f"The new persons lack {name!r}. Add it to person_info=.")
        column = pd.Series(None, new.persons, object)
        if name in new.person_info:
            column = _group_column(new, name).astype(object)
        self.group = self.groups.map(as_text).get_indexer(pd.Index(column.map(as_text)))
        if (unknown := self.group < 0).any() and not self.is_pooled:
            raise DataError(
                f"The new persons {listing(column.index[unknown])} have the {name} "
                f"{listing(column[unknown].unique())}, and the fit has {listing(self.groups)}. "
                "Correct that, or fit them with the others."
            )
        self.group[unknown] = len(self.groups)
        if len(strange := column[unknown].dropna().unique()):
            warn(
                f"The fit has no {name} {listing(strange)}, so takes it to be like all.",
                DataWarning,
            )

    def _read_waves(self, rows: Responses) -> None:
        self.waves = self._data.waves
        if len(self.waves) > MOST_WAVES:
            raise DataError(
                f"The table has {len(self.waves)} waves, and a model takes at most {MOST_WAVES}. "
                "Number each person's occasions from 1, or keep some of them."
            )
        if rows.wave_columns is None:
            raise DataError(
                f"The fit has the waves {listing(self.waves)}, and the new persons have none. Give "
                "them a column of waves, and name it with wave=."
            )
        named = pd.Index(rows.person_info[rows.wave_columns[1]].astype(object).map(as_text))
        self.wave = self.waves.map(as_text).get_indexer(named)
        if (unknown := self.wave < 0).any():
            raise DataError(
                f"The fit has no wave {listing(named[unknown].unique())}; it has "
                f"{listing(self.waves, 20)}. Fit these rows with the others."
            )
        self.respondent, self.respondents = rows.respondents

    def _known_classes(self, new: Responses | None) -> Array:
        data = self._data
        known = np.ones((len(self.shares), max(len(self.waves), 1)), bool)
        if self.group is None or self.wave is None or self.is_pooled:
            return known
        rows = data.answering(np.flatnonzero(data.informative))
        group = _groups_of(data, str(self._form.groups)).codes
        wave = self.waves.get_indexer(pd.Index(data.person_info[self.wave_column]))
        known[:] = False
        known[group[rows], wave[rows]] = True
        if new is not None and (unknown := ~known[self.group, self.wave]).any():
            raise DataError(
                f"The fit has no answers from the group of {listing(new.persons[unknown])} at that "
                "wave. Fit these rows with the others."
            )
        return known

    def position_covariates(self) -> Array | None:
        """Give those by row and column, about their means among the fitted persons."""
        if not self.position_columns:
            return None
        table = np.column_stack([column.person for column in self.position_columns])
        return (table - table[: len(self._data.persons)].mean(axis=0))[self._shown]

    def classes(self, by_group: bool = True) -> Array:
        """Number the fitted rows by their wave within, if so asked, their group."""
        wave = 0 if self.wave is None else self.wave
        group = self.group if self.group is not None and by_group else 0
        return np.full(len(self._data.persons), group * max(len(self.waves), 1) + wave)

    # ---- What the fitted data cannot tell

    def refuse_unlinked(self) -> None:
        """Refuse a group or wave that no chain of shared items links with the others."""
        data = self._data
        answers = data.informative[data.item]
        for noun, names, of_row in (
            (self._form.groups, self.groups, self.group),
            ("wave", self.waves, self.wave),
        ):
            if of_row is None:
                continue
            cells = of_row[data.person[answers]], data.item[answers]
            seen = sparse.csr_array((np.ones(answers.sum()), cells), (len(names), len(data.items)))
            has_answers = np.diff(seen.indptr) > 0
            if not has_answers.all() and not (noun != "wave" and self.is_pooled):
                raise DataError(
                    f"There are no answers for the {noun} {listing(names[~has_answers])}. Leave "
                    "those rows out."
                )
            part = connected_components(seen @ seen.T, directed=False)[1][has_answers]
            if (apart := part != np.bincount(part).argmax()).any():
                raise DataError(
                    f"The {noun} {listing(names[has_answers][apart])} shares no item with the "
                    "others, so a difference in the persons cannot be told from one in the items. "
                    "Give items that are the same one name, or fit it by itself."
                )

    def refuse_confounded(self, columns: list[Column]) -> None:
        """Refuse covariates of persons that say only which group or wave a row is in."""
        of_persons = [x for x in columns if x.person_name and not (x.item_name or x.by_answer)]
        if not (of_persons and self._form.has_classes):
            return
        table = pd.DataFrame(np.column_stack([column.person for column in of_persons]))
        table = (table - table.mean()) / table.std(ddof=0)
        within = table - table.groupby(self.classes(not self.is_pooled)).transform("mean")
        variances, directions = np.linalg.eigh(within.T @ within / len(within))
        if variances[0] < 1e-10:
            tied = [
                x.name for x, y in zip(of_persons, directions[:, 0], strict=True) if abs(y) > 1e-3
            ]
            raise DataError(
                f"Each group and wave already has a mean of its own, so {listing(tied)} can have "
                "no effect. Leave it out of the formula."
            )
