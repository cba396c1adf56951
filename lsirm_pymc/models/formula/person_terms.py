"""What a formula adds for each person, as known covariates times coefficients."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.core.arrays import Tensor
from lsirm_pymc.kernel.structure import Structure
from lsirm_pymc.models.formula.terms import Term, Terms


def coefficients_of[T: Tensor](terms: Terms, variables: Mapping[str, T]) -> list[T]:
    """Read one draw of each term's coefficients, flattened as its `maps` take them."""
    varying = [variables[term.variable].ravel() for term in terms.varying]
    fixed = [variables["effect"][1:]] if terms.fixed.columns else []
    return [*fixed, *varying]  # type: ignore[list-item]


def coefficient_draws(term: Term, draws: Array) -> Array:
    """Do that for many draws of one term's variable."""
    return draws.reshape(len(draws), -1) if term.group else draws[:, 1:]


def effects_on_persons(terms: Terms, draws_of: Callable[[str], Array]) -> dict[str, Array]:
    """Compute any ``theta_mean`` and ``person_effects``, given a variable's draws by its name."""
    totals: dict[str, Array] = {}
    for term in (terms.fixed, *terms.varying):
        for name in term.maps.keys() & {"theta", "person_effects"}:
            coefficients = coefficient_draws(term, draws_of(term.variable))
            totals[name] = totals.get(name, 0) + (term.maps[name] @ coefficients.T).T
    found = {}
    if "theta" in totals:
        found["theta_mean"] = totals["theta"]
    if (effects := totals.get("person_effects")) is not None:
        found["person_effects"] = effects.reshape(len(effects), -1, len(terms.item_covariates))
    return found


class PersonTerms(NamedTuple):
    """The persons' u of `Structure.features` at x = 0, as covariates @ (coefficient * feeds).

    Attributes
    ----------
    covariates : sparse array
        Persons by columns.
    coefficient : ndarray
        Each column's place in a 1 that is followed by all terms' coefficients.
    feeds : ndarray
        Marks, for each column, the parts of u to which it adds.
    """

    covariates: sparse.csr_array
    coefficient: Array
    feeds: Array

    @classmethod
    def of(cls, terms: Terms, structure: Structure) -> Self:
        """Read them from a formula's terms."""
        n_of_persons = len(terms.person_covariates)
        n_of_items = len(terms.item_covariates)
        parts = np.eye(structure.n_traits + n_of_persons + n_of_items)
        traits, of_persons, of_items = np.split(
            parts, np.cumsum([structure.n_traits, n_of_persons])
        )
        columns = []
        coefficient: list[int] = []
        feeds: list[Array] = []
        if structure.person_covariates is not None:
            columns.append(sparse.csr_array(structure.person_covariates))
            coefficient += [0] * n_of_persons
            feeds += list(of_persons)

        first = 1
        for term in (terms.fixed, *terms.varying):
            maps = []
            if "theta" in term.maps:
                maps.append((term.maps["theta"].tocsr(), structure.abilities @ traits))
            if "person_effects" in term.maps:
                matrix = term.maps["person_effects"].tocsr()
                maps += [(matrix[k::n_of_items], part) for k, part in enumerate(of_items)]
            for matrix, part in maps:
                columns.append(matrix)
                coefficient += range(first, first + matrix.shape[1])
                feeds += [part] * matrix.shape[1]
            first += len(term.levels) * len(term.columns)
        return cls(sparse.hstack(columns, format="csr"), np.array(coefficient), np.array(feeds))
