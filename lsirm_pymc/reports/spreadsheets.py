"""Tables as CSV files."""

import codecs
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

_DIGITS = 10


def _as_text(values: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = values.astype("string")
    risky = text.str.match(r"[=+\-@\t\r]", na=False)
    risky[risky] = [isinstance(value, str) for value in values[risky]]
    return text.mask(risky, "'" + text)


def _column(values: pd.Series) -> pa.Array:
    if pd.api.types.is_integer_dtype(values):
        return pa.array(values)
    if not pd.api.types.is_float_dtype(values):
        return pa.array(_as_text(values))
    x = values.to_numpy(float, na_value=np.nan)
    with np.errstate(all="ignore"):
        scale = 10 ** (_DIGITS - np.ceil(np.log10(np.abs(x))))
        rounded = np.round(x * scale) / scale
    return pa.array(np.where(np.isfinite(rounded), rounded, x), from_pandas=True)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a table as CSV that Excel opens with its text intact."""
    table = table.reset_index(allow_duplicates=True)
    names = _as_text(pd.Series(table.columns, dtype=object)).tolist()
    columns = [_column(values) for _, values in table.items()]
    with path.open("wb") as file:
        file.write(codecs.BOM_UTF8)
        pyarrow.csv.write_csv(pa.table(columns, names), file)
