"""Making a formula's factor safe to evaluate.

A formula is saved with its fit, and evaluated again when that is used. So a factor is parsed here,
checked node by node, and written out afresh. Only that text is evaluated, on columns renamed to
plain identifiers, and it holds no backtick by which formulaic would rewrite it.
"""

import ast
import re
from typing import NamedTuple

from formulaic.parser.types import Factor

from lsirm_pymc.errors import DataError

FUNCTIONS = (
    "C", "I", "bs", "center", "contr.helmert", "contr.sum", "contr.treatment", "exp", "log",
    "np.abs", "np.exp", "np.log", "np.sqrt", "poly", "relevel", "scale",
)  # fmt: skip
_PLAIN = (
    ast.BinOp, ast.UnaryOp, ast.Compare, ast.Constant, ast.List, ast.keyword, ast.operator,
    ast.unaryop, ast.cmpop, ast.Load,
)  # fmt: skip
# Read from left to right, so that a backtick in a string and a quote in a name are what they seem.
_STRING_OR_NAME = re.compile(r"""('[^'\\]*'|"[^"\\]*")|`([^`]*)`""")


class Expression(NamedTuple):
    """Code that is safe to evaluate, and the column that each of its identifiers stands for."""

    code: str
    columns: dict[str, str]


def _refused(text: str) -> DataError:
    return DataError(
        f"A formula cannot use {text!r}. It takes arithmetic and {', '.join(FUNCTIONS)}; compute "
        "anything else as a column first."
    )


def _is_unbounded(node: ast.BinOp) -> bool:
    """Tell whether Python might work at it for ever, as at 9**9**9 or a text times a billion."""
    if any(isinstance(part, ast.Name) for part in ast.walk(node)):
        return False
    numbers = [getattr(side, "value", None) for side in (node.left, node.right)]
    if not all(isinstance(number, int | float) for number in numbers):
        return not isinstance(node.op, ast.Add | ast.Sub | ast.Div)
    return isinstance(node.op, ast.Pow | ast.LShift) and ast.literal_eval(node.right) > 100


def _check(node: ast.AST, quoted: dict[str, str], columns: dict[str, str]) -> None:
    """Refuse all but plain arithmetic and `FUNCTIONS`, and rename the columns in place."""
    parts: list[ast.AST] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and ast.unparse(node.func) in FUNCTIONS:
        parts = [*node.args, *node.keywords]
    elif isinstance(node, ast.Attribute) and ast.unparse(node) in FUNCTIONS:
        parts = []
    elif isinstance(node, ast.Name):
        name = quoted.get(node.id, node.id)
        known = {column: identifier for identifier, column in columns.items()}
        node.id = known.get(name, f"column_{len(columns)}")
        columns[node.id] = name
    elif not isinstance(node, _PLAIN) or (isinstance(node, ast.BinOp) and _is_unbounded(node)):
        raise _refused(ast.unparse(node))
    for part in parts:
        _check(part, quoted, columns)


def checked(factor: Factor) -> Expression:
    """Write one of formulaic's factors as safe code, or refuse it."""
    if factor.eval_method.value == "lookup":
        return Expression("column_0", {"column_0": factor.expr})
    quoted: dict[str, str] = {}

    def without_backticks(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        identifier = f"quoted_{len(quoted)}_"
        quoted[identifier] = match[2]
        return identifier

    try:
        tree = ast.parse(_STRING_OR_NAME.sub(without_backticks, factor.expr).strip(), mode="eval")
    except SyntaxError as error:
        raise _refused(factor.expr) from error
    columns: dict[str, str] = {}
    _check(tree.body, quoted, columns)
    if "`" in (code := ast.unparse(tree)):
        raise _refused(factor.expr)
    return Expression(code, columns)
