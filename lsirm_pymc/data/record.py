"""The record of how a table was read, in numbers and text alone, so that a fit can keep it."""

from lsirm_pymc.core.aliases import Cell, ReadingOptions, Values
from lsirm_pymc.data.answers import parse
from lsirm_pymc.data.scoring import Scoring, as_list
from lsirm_pymc.data.shapes import Table


def _plain(values: Values) -> list[Cell]:
    return [value for value in map(parse, as_list(values)) if value is not None]


def record_of(table: Table, scoring: Scoring, key_row: str | None) -> ReadingOptions:
    """Record the options. `options` holds every answer that was given to a keyed item."""
    names = [answers.name for answers in table.columns]
    named = scoring.named()
    keyed = set(named.get("key", ()))
    options = {x for answers in table.columns if answers.name in keyed for x in answers.distinct}
    missing: Values = {
        name: _plain(scoring.of("missing", name)) for name in named.get("missing", ())
    }
    return {
        "person": table.id_name,
        "long": table.long and list(table.long),
        "missing": missing if "missing" in named else _plain(scoring.missing),
        "recode": {
            name: list(map(list, changes.items()))
            for name in names
            if (changes := scoring.changes(name))
        },
        "key": {name: _plain(scoring.of("key", name)) for name in names if name in keyed},
        "options": sorted(options, key=str),
        "key_row": key_row,
        "omitted": {
            name: [code if isinstance(code, str) else parse(code) for code in codes]
            for name in names
            if (codes := scoring.omitted_codes(name))
        },
        "time": table.time_columns,
    }


def scoring_of(record: ReadingOptions) -> Scoring:
    """Give the `missing`, `recode`, `key` and `omitted` of a record."""
    recode = {name: dict(pairs) for name, pairs in record.get("recode", {}).items()}
    key, omitted = (record.get(option) or None for option in ("key", "omitted"))
    return Scoring(record.get("missing", ()), recode or None, key, omitted=omitted)
