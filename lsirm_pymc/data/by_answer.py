"""What is known of each answer beside its score: the option chosen, and covariates."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from lsirm_pymc.core.aliases import InfoTable
from lsirm_pymc.data.answers import Answers
from lsirm_pymc.data.ids import as_text
from lsirm_pymc.data.shapes import Table
from lsirm_pymc.errors import DataError, listing

type AnswerInfo = Mapping[str, InfoTable] | None


def _from_wide(table: Table, columns: Sequence[Answers], name: str, given: InfoTable) -> pd.Series:
    nothing = pd.DataFrame(index=table.persons)
    wide = table.joined_to(nothing, given).rename(columns=str)
    if absent := [answers.name for answers in columns if answers.name not in wide]:
        raise DataError(
            f"answer_info[{name!r}] has no column for {listing(absent)}. Give it a row for each "
            "person and a column for each item."
        )
    return pd.concat([wide[x.name].iloc[x.rows] for x in columns], ignore_index=True)


def answer_info_of(table: Table, columns: Sequence[Answers], given: AnswerInfo) -> pd.DataFrame:
    """Give a row for each answer in these columns, from a long table and from any `given` ones."""
    if not (given is None or isinstance(given, Mapping)):
        raise DataError(
            'answer_info= must name tables of persons by items, as in {"position": table}.'
        )
    info = pd.DataFrame()
    if table.answer_info:
        info = pd.concat(
            [table.answer_info[x.name].loc[x.rows] for x in columns], ignore_index=True
        )
    for name, wide in (given or {}).items():
        info[str(name)] = _from_wide(table, columns, name, wide)
    for name in info:
        if info[name].dtype.kind in "iufb":
            info[name] = info[name].to_numpy(float, na_value=np.nan)
        elif info[name].dtype == "category":
            info[name] = info[name].cat.rename_categories(str)
        else:
            info[name] = info[name].map(str, na_action="ignore").astype("category")
    return info


def choices_of(columns: Sequence[Answers], keyed: Collection[str]) -> pd.Categorical | None:
    """Give the option behind each answer to a `keyed` item."""
    if not keyed:
        return None
    values = {value for x in columns if x.name in keyed for value in x.distinct}
    in_order = sorted(values, key=lambda x: (0, x, "") if isinstance(x, float) else (1, 0, str(x)))
    options = pd.Index(list(map(as_text, in_order))).unique()
    codes = [
        options.get_indexer(pd.Index(list(map(as_text, x.distinct)))).astype("int32")[x.codes]
        if x.name in keyed
        else np.full(len(x.codes), -1, "int32")
        for x in columns
    ]
    return pd.Categorical.from_codes(np.concatenate(codes), options)
