"""Parting a formula's (terms | group) from the rest, which formulaic then parses."""

import re
from typing import NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token

from lsirm_pymc.errors import DataError


class Varying(NamedTuple):
    """Terms whose effects vary by a group, as they were written."""

    terms: str
    group: str
    correlated: bool


def _is_bar(token: Token) -> bool:
    return token.kind is Token.Kind.OPERATOR and "|" in token.token


def _summands(tokens: list[Token]) -> list[list[Token]]:
    """Cut the tokens at each + that is outside all parentheses."""
    summands: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if token.kind is Token.Kind.CONTEXT:
            depth += 1 if token.token in "([" else -1
        if depth == 0 and token.kind is Token.Kind.OPERATOR and token.token == "+":
            summands.append([])
        else:
            summands[-1].append(token)
    return summands


def split_formula(formula: str) -> tuple[str, list[Varying]]:
    """Give a formula with 1 in the place of each (terms | group), and those."""
    text = re.sub(r"^[^~]*~", "", formula).strip() or "1"
    try:
        tokens = list(tokenize(text))
    except FormulaicError as error:
        raise DataError(
            f"The formula cannot be read at {text!r}: {str(error).splitlines()[0]}"
        ) from error

    fixed = ""
    copied = 0
    varying = []
    for summand in _summands(tokens):
        bars = list(filter(_is_bar, summand))
        if not bars:
            continue
        opening = summand[0]
        closing = summand[-1]
        brackets = [token for token in summand if token.kind is Token.Kind.CONTEXT]
        in_one_pair = opening.token == "(" and closing.token == ")"
        bar = bars[0]
        group = text[bar.source_end + 1 : closing.source_start]
        after_bar = [token for token in brackets if token.source_start > bar.source_start]
        if not (in_one_pair and len(bars) == len(after_bar) == 1 and bar.token in ("|", "||")):
            raise DataError(
                f"In the formula {formula!r}, write what varies as (terms | group), joined to the "
                "rest by +."
            )
        terms = text[opening.source_end + 1 : bar.source_start]
        varying.append(Varying(terms.strip(), group.strip(), correlated=bar.token == "|"))
        fixed += text[copied : opening.source_start] + "1"
        copied = closing.source_end + 1
    return fixed + text[copied:], varying
