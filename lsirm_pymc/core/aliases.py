"""Names for the types that recur."""

import os
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

type Array = np.ndarray
type Draws = Mapping[str, Array]  # arrays by the name of their variable
type Seed = int | np.random.Generator | None
type FilePath = str | os.PathLike[str]
type Labels = Collection[Hashable]  # names of items, or ids of persons

# The name of a column of person_info or item_info, or a value for each person or item.
type Attribute = str | pd.Series | Mapping[Hashable, object] | list[object] | Array
type Json = bool | int | float | str | list[Json] | dict[str, Json] | None

type Cell = Hashable  # what a table holds: a number, a text, or None for a gap

type Cells = Cell | Iterable[Cell]  # one, or several
type InfoTable = pd.DataFrame | pd.Series | FilePath | None

# The options of reading. A dict by item, or a Series, gives each item its own.
type Values = Cells | Mapping[str, Cells]
type Recoding = Mapping[Cell, Cell] | Mapping[str, Mapping[Cell, Cell]] | None
type Key = Sequence[Cell] | Mapping[str, Cells] | pd.Series | None
type ReadingOptions = dict[str, Any]  # by the names in `read_responses`, each with its type there
