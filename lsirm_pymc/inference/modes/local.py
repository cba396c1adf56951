"""The marginal posterior near one mode, in the coordinates that suit it."""

import numpy as np

from lsirm_pymc.core.aliases import Array
from lsirm_pymc.inference.modes.marginal import MarginalPosterior
from lsirm_pymc.inference.modes.orientation import Orientation
from lsirm_pymc.inference.modes.standardise import Layout, cross_fitted
from lsirm_pymc.kernel.marginal.quadrature import TYPICAL, Quadrature, evenly_spaced

_MOST_DRAWS = 4000
_FEWEST_DRAWS = 200
_MOST_NUMBERS = 5_000_000


class LocalShape:
    """What `draws` of one mode, one to a row and in their order, tell of its shape.

    Attributes
    ----------
    folds : ndarray
        The draws as wide points, by fold.
    standardisers : list of Standardiser
        One for each fold, fitted without it.
    """

    def __init__(
        self, posterior: MarginalPosterior, draws: Array, rng: np.random.Generator
    ) -> None:
        self.posterior = posterior
        target = posterior.target
        most = np.clip(_MOST_NUMBERS // target.n_shared, _FEWEST_DRAWS, _MOST_DRAWS)
        wide = np.array(draws[:: -(-len(draws) // most), : target.n_shared], float)
        maps = target.maps if target.form.ndim else {}
        self.orientations = {w: Orientation(target.view(wide, w)) for w in maps}
        wide = self.widened(wide, rng)
        self.folds, self.standardisers = cross_fitted(wide, Layout.of(target, posterior.names))
        self._some = wide[evenly_spaced(len(wide), TYPICAL)]

    def turns(self, points: Array) -> dict[str, Array]:
        """Find the rotation that aligns each map, of one point or of each of a stack."""
        view = self.posterior.target.view
        return {
            w: orientation.turn(view(points, w)) for w, orientation in self.orientations.items()
        }

    def widened(self, points: Array, rng: np.random.Generator) -> Array:
        """Align points, and make them wide."""
        wide = points.copy()
        target = self.posterior.target
        for name, orientation in self.orientations.items():
            w = target.view(wide, name)
            if followers := target.maps[name]:
                target.turn(wide, orientation.turn(w), followers)
            w[:] = orientation.widened(w, rng)
        return wide

    def narrowed(self, wide: Array) -> tuple[Array, Array]:
        """Give the aligned point of each wide one, and the log of the factor on its density."""
        points = wide.copy()
        total = np.zeros(len(wide))
        for name, orientation in self.orientations.items():
            w = self.posterior.target.view(points, name)
            w[:], log_factor = orientation.narrowed(w)
            total += log_factor
        return points, total


class LocalPosterior(LocalShape):
    """A mode's shape, with a few `typical` item sides and the `quadrature` that suits them."""

    def __init__(
        self, posterior: MarginalPosterior, draws: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(posterior, draws, rng)
        self.typical = list(posterior.sides(self.narrowed(self._some)[0]))
        self.quadrature = Quadrature(posterior.likelihood, self.typical, rng)
