"""An item response model as a function of its item parameters alone, at any number of persons."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import shared
from lsirm_pymc.inference.compile.items import ItemTarget
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.kernel.marginal.item_side import ItemSide
from lsirm_pymc.kernel.marginal.likelihood import MarginalLikelihood
from lsirm_pymc.models.formula.person_terms import PersonTerms, coefficients_of
from lsirm_pymc.models.formula.terms import Terms

_MOST_PAIRED_ITEMS = 80  # with more, the information of the pair scores is too large a matrix


def _origin(target: ItemTarget) -> Array:
    """Give the point from which to climb. At 0, floors and ceilings would meet at one half."""
    point = target.centre[: target.n_shared].copy()
    priors = target.form.priors
    for name, (mean, _) in ("guessing", priors.guessing_mean), ("ceiling", priors.ceiling_mean):
        if f"free:{name}_mean" in target.blueprint.variables and f"{name}_mean" in target.slices:
            target.view(point, f"{name}_mean")[...] = mean
    return point


class MarginalModel:
    """A target's prior and item side, compiled.

    With a formula, the item side's u has a row for each covariate and not for each person, so
    nothing that is compiled grows with the persons. The `covariates` are these `columns` of the
    formula's `PersonTerms`.
    """

    def __init__(self, target: ItemTarget) -> None:
        self.target = target
        self.posterior = MarginalPosterior(target)
        self.size = target.n_shared
        side = self.posterior.side_graph()
        self.has_map = target.form.ndim > 0
        self.is_short = len(target.design.fitted) <= _MOST_PAIRED_ITEMS
        self.n_inner_axes = target.form.ndim if target.form.inner else 0
        self.origin = _origin(target)
        self.covariates = sparse.csr_array((len(target.design.data.persons), 0))
        self.columns = np.zeros(0, int)
        if isinstance(side.u, pt.TensorVariable) or side.u.size:
            form = target.form
            terms = Terms(target.design.data, form)
            of_persons = PersonTerms.of(terms, target.design.structure)
            self.columns = np.unique(of_persons.covariates.indices)
            self.covariates = of_persons.covariates[:, self.columns]
            coefficients = pt.concatenate([pt.ones(1), *coefficients_of(terms, target.model)])
            chosen = coefficients[shared("coefficient", of_persons.coefficient[self.columns])]
            side = side._replace(
                u=chosen[:, None] * shared("feeds", of_persons.feeds[self.columns])
            )
        self.compiled = self.posterior.compile(side)

    def side(self, point: Array) -> ItemSide:
        """Give a point's item side."""
        return self.compiled(point)[1]

    def flats(self, points: Array) -> tuple[Array, Array]:
        """Give the log prior and the flat item side of each point."""
        priors, flats = zip(*map(self.compiled.flat, points), strict=True)
        return np.array(priors), np.array(flats)

    def pull(self, point: Array, gradient: Array) -> Array:
        """Turn a gradient in the flat item side into one in the point."""
        return self.compiled.chain_rule(point, gradient) - self.compiled.chain_rule(point)

    def block(self, rows: Array) -> MarginalLikelihood:
        """Gather the answers and covariates of the persons at these increasing positions."""
        likelihood = MarginalLikelihood.of_design(self.target.design, self.target.fitted_to, rows)
        return replace(likelihood, covariates=self.covariates[rows])
