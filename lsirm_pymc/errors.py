"""The package's error and warning types."""

import os
import warnings
from collections.abc import Iterable

_PACKAGE = os.path.dirname(__file__) + os.sep


class DataError(ValueError):
    """Input that cannot be used. The message names the culprit and the remedy."""


class MemoryLimitError(DataError):
    """A job that the free memory cannot hold. It may succeed elsewhere, or later."""


class DataWarning(UserWarning):
    """Input that can be used but deserves a second look."""


class FitWarning(UserWarning):
    """A result that should not be trusted as it stands."""


class ConvergenceWarning(FitWarning):
    """A result that was read from a fit which has not converged."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))


def listing(things: Iterable[object], most: int = 8) -> str:
    """Name the first few of `things` for a message, and count the rest."""
    names = [str(thing) for thing in things]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
