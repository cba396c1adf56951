"""The likelihood of each person's whole row, with their traits and position integrated out."""

from collections.abc import Sequence

import numpy as np
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from lsirm_pymc.results.posterior import Fit, affordable
from lsirm_pymc.kernel.marginal.item_side import ITEM_SIDE, ItemSide, item_side
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.kernel.marginal.quadrature import by_draw
from lsirm_pymc.families.base import NUMPY
from lsirm_pymc.models.formula.terms import Terms

type Array = np.ndarray

_NOISE = 2.0  # the SD, from the nodes alone, of one draw's total log likelihood


def check_by(by: str) -> str:
    """Refuse a unit of prediction that there is not."""
    if by not in ("cell", "person"):
        raise ValueError(f"by={by!r} must be 'cell' or 'person'.")
    return by


def obstacle(fit: Fit) -> str | None:
    """Say why a fit's persons cannot be integrated out, if they cannot."""
    description = fit.description
    if fit.record["altered"]:
        return "its model was changed after its factory made it, so the persons' prior is unknown"
    for term in Terms(fit.data, description.formula, description.traits).varying:
        if len(term.persons.levels) == len(fit.data.persons):
            return f"each person has effects of their own by {term.group}"
    return None


class _Sides(Sequence[ItemSide]):
    """Some draws' item sides, made as they are needed, since covariates make them large."""

    def __init__(self, fit: Fit, inputs: dict[str, Array], rows: Array) -> None:
        self._design = fit.design
        self._inputs = inputs
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, number: int) -> ItemSide:  # type: ignore[override]
        one = {name: x[self._rows[number]] for name, x in self._inputs.items()}
        return item_side(NUMPY, self._design, one)


def rows_likelihood(fit: Fit) -> tuple[Array, Array]:
    """Give the log likelihood as (draw, person), for the persons who gave an answer.

    Each entry's variance, which comes from the integration, is second.
    """
    if why := obstacle(fit):
        raise ValueError(f'This fit cannot predict by person: {why}. Use by="cell".')
    design = fit.design
    rng = np.random.default_rng(0)
    most = affordable(len(design.y), 6e7, 600, 2000)
    inputs = fit.joint(most, ITEM_SIDE)
    arrangements = fit.arrangements(most)
    likelihood = MarginalLikelihood(design, design.y, np.unique(design.person))
    values, variances = np.empty((2, len(arrangements), len(likelihood.persons)))
    with threadpool_limits(1):
        for rows in (np.flatnonzero(arrangements == k) for k in np.unique(arrangements)):
            sides = _Sides(fit, inputs, rows)
            values[rows], variances[rows] = by_draw(likelihood, sides, _NOISE, cpu_count(), rng)
    return values, variances
