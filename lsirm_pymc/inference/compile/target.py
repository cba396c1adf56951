"""A model's posterior as a function of one flat vector."""

from collections.abc import Mapping, Sequence
from functools import cached_property, singledispatch
from itertools import product
from threading import Lock
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.initial_point import make_initial_point_fn
from pytensor.compile.mode import Mode
from pytensor.graph import ancestors, vectorize_graph

from lsirm_pymc.inference.compile.jax_density import JaxFunction
from lsirm_pymc.inference.mcmc.convergence import Geometry
from lsirm_pymc.internals.native import NativeFunction, native_function
from lsirm_pymc.kernel.fused.op import fused_log_likelihood
from lsirm_pymc.kernel.plain import ItemResponse
from lsirm_pymc.models.components.parts import is_population
from lsirm_pymc.models.description import described, variables_of

# For graphs that run a few times, where compiling would cost more than it saves.
INTERPRETED = Mode("py", "fast_compile")
_NUMBERS_AT_ONCE = 5_000_000


class Target:
    """The log posterior of `model`, with the fused likelihood on any item responses in it.

    A kind of model subclasses this to say what is monitored, aligned and saved, and registers the
    subclass with `target_for`.

    Parameters
    ----------
    model : pm.Model
    responses : numpy.ndarray, optional
        To fit in place of the model's own item responses. Cells that are NaN are left out.
    fused : bool
        False keeps the plain graph, for comparison.
    dtype : str
        The precision of the kernel's cells.
    backend : {"numba", "jax"}
        JAX runs the plain graph.
    """

    geometry = Geometry()
    spike_slab = False
    thinned_dim = ""  # free variables along it come last, so that they can be thinned apart

    def __init__(
        self,
        model: pm.Model,
        responses: np.ndarray | None = None,
        fused: bool = True,
        dtype: str = "float32",
        backend: str = "numba",
    ) -> None:
        self.model = model
        self.response = described(model)
        self.responses = responses
        self.backend = backend
        self._dtype = dtype
        self._fused = fused and backend == "numba"
        if model.discrete_value_vars:
            raise ValueError(
                f"NUTS cannot sample the discrete variables {model.discrete_value_vars}. Sum them "
                "out, or use pm.sample on this model."
            )
        self.description: Any = self.response.owner.op.description
        self.inputs: dict[
            str, Any
        ] = {}  # stored with the draws, whether the model names them or not
        self._plans = dict[Any, tuple[Any, ...]]()
        self.interpreter = Lock()
        self.input_dims: dict[str, tuple[str, ...]] = {}

        def is_thinned(rv: Any) -> bool:
            along = self.thinned_dim in model.named_vars_to_dims.get(rv.name, ())
            return along and model.rvs_to_transforms[rv] is None

        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            centre = make_initial_point_fn(model=model, jitter_rvs=set())(0)
        free = sorted(model.free_RVs, key=is_thinned)
        self._values = [model.rvs_to_values[rv] for rv in free]
        self._thinned = {model.rvs_to_values[rv] for rv in filter(is_thinned, free)}
        starts = [centre[value.name] for value in self._values]
        ends = np.cumsum([start.size for start in starts]).tolist()
        self.shapes = {rv.name: x.shape for rv, x in zip(free, starts, strict=True)}
        self.slices = dict(zip(self.shapes, map(slice, [0, *ends], ends), strict=False))
        self.centre = np.concatenate([start.ravel() for start in starts])
        self.size = self.stored_size = len(self.centre)
        self.n_shared = [0, *ends][len(free) - len(self._thinned)]

    @property
    def altered(self) -> bool:
        """Whether the model differs from what its factory made."""
        return variables_of(self.model) != self.description.variables

    @cached_property
    def monitored(self) -> dict[str, Any]:
        """The variables on which convergence is judged."""
        return self.population()

    def align(self, run: Any, like: Any = None) -> bool:
        """Align a run's draws in place, and turn them towards an aligned run if one is given.

        False if there is nothing that may be aligned.
        """
        return False

    def relabelled(self, posterior: xr.Dataset, mode: np.ndarray) -> xr.Dataset:
        """Finish the alignment on variables that are computed from the draws."""
        return posterior

    def data_groups(self) -> dict[str, xr.Dataset]:
        """Make the groups of a fit that hold its data."""
        raise NotImplementedError

    def observed(self, variable: Any) -> np.ndarray:
        """Read the values at which the model holds an observed variable."""
        return np.asarray(self.model.rvs_to_values[variable].eval(mode=INTERPRETED))

    def unconstrained(self, name: str, value: Any) -> np.ndarray:
        """Put a free variable's value on the sampler's scale."""
        variable = self.model[name]
        transform = self.model.rvs_to_transforms[variable]
        if transform is None:
            return value
        given = pt.as_tensor(np.asarray(value, float))
        return transform.forward(given, *variable.owner.inputs).eval(mode=INTERPRETED)

    def population(self) -> dict[str, Any]:
        """Gather the scalars, the population's effects and spreads, and what the user has added."""
        model = self.model
        made = self.description.variables
        free = {
            rv.name: rv
            for rv in model.free_RVs
            if (not rv.ndim or f"free:{rv.name}" not in made)
            and not rv.name.endswith("_squared")
            and "person" not in model.named_vars_to_dims.get(rv.name, ())
        }
        return free | {
            x.name: x for x in model.free_RVs + model.deterministics if is_population(x.name)
        }

    def needs_thinned(self, variable: Any) -> bool:
        """Tell whether a variable depends on those that may be thinned apart."""
        return not self._thinned.isdisjoint(ancestors(self.model.replace_rvs_by_values([variable])))

    def invariants(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Compute the monitored variables for (chain, draw) vectors."""
        return self.evaluate(flat, self.monitored)

    def view(self, flat: np.ndarray, name: str) -> np.ndarray:
        """View one free variable, on the sampler's scale, in vectors along the last axis."""
        if name not in self.slices:
            raise ValueError(f"{name!r} is not one of the free variables {list(self.slices)}.")
        return flat[..., self.slices[name]].reshape(flat.shape[:-1] + self.shapes[name])

    def _fused_term(self, variable: Any) -> Any:
        op = variable.owner.op
        inputs = dict(
            zip(
                op.input_names,
                self.model.replace_rvs_by_values(variable.owner.inputs[1:]),
                strict=True,
            )
        )
        y = self.observed(variable) if self.responses is None else self.responses
        ndim = len(self.model.coords["axis"]) if "z" in inputs else 0
        return fused_log_likelihood(op.design, inputs, ndim, y, self._dtype)

    @cached_property
    def density(self) -> NativeFunction | JaxFunction:
        """The log posterior on the sampler's scale, and its gradient."""
        model = self.model
        fused = [
            rv for rv in model.observed_RVs if self._fused and isinstance(rv.owner.op, ItemResponse)
        ]
        total: Any = model.logp([v for v in model.basic_RVs + model.potentials if v not in fused])
        total = sum(map(self._fused_term, fused), total)
        if self.backend == "jax":
            return JaxFunction(self._values, list(self.shapes.values()), total)
        return native_function(self._values, list(self.shapes.values()), total)

    def log_jacobian(self, flat: np.ndarray) -> np.ndarray | float:
        """Compute what the sampler's scale adds to the log density of (chain, draw) vectors."""
        jacobians = [
            transform.log_jac_det(self.model.rvs_to_values[rv], *rv.owner.inputs).sum()
            for rv in self.model.free_RVs
            if (transform := self.model.rvs_to_transforms[rv])
        ]
        return self.evaluate(flat, {"all": pt.add(*jacobians)})["all"] if jacobians else 0.0

    def evaluate(self, flat: np.ndarray, variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Compute model variables for each of the (chain, draw) vectors in `flat`."""
        with self.interpreter:
            if (key := tuple(variables.items())) not in self._plans:
                self._plans[key] = self._plan(variables)
            free, derived, needed, function = self._plans[key]
            results = {name: self.view(flat, own) for name, own in free.items()}
            at_once = 1 + _NUMBERS_AT_ONCE // flat.shape[2]
            for chain, first in product(range(len(flat)), range(0, flat.shape[1], at_once)):
                at = np.s_[chain, first : first + at_once]
                computed = function(*(self.view(flat[at], name) for name in needed))
                for (name, graph), value in zip(derived.items(), computed, strict=True):
                    if name not in results:
                        shape = value.shape[value.ndim - graph.ndim :]
                        results[name] = np.empty((*flat.shape[:2], *shape), value.dtype)
                    results[name][at] = value
        return results

    def _plan(self, variables: Mapping[str, Any]) -> tuple[Any, ...]:
        """Tell the free variables from the derived, and make a function for a stack of those."""
        graphs = dict(
            zip(variables, self.model.replace_rvs_by_values(list(variables.values())), strict=True)
        )
        names = dict(zip(self._values, self.shapes, strict=True))
        free = {name: names[graph] for name, graph in graphs.items() if graph in names}
        derived = {name: graph for name, graph in graphs.items() if name not in free}
        used = set(ancestors(derived.values()))
        stacks = {v: pt.tensor(shape=(None, *v.type.shape)) for v in self._values if v in used}
        outputs: Sequence[Any] = vectorize_graph(list(derived.values()), stacks)
        function = pytensor.function(list(stacks.values()), outputs, mode=INTERPRETED)
        return free, derived, [names[value] for value in stacks], function


@singledispatch
def target_for(description: Any) -> type[Target]:
    """Find the class of target for a kind of model."""
    raise TypeError(f"No target is registered for {type(description).__name__}.")


def target_of(model: pm.Model, **options: Any) -> Any:
    """Make the target of a model from the zoo."""
    return target_for(described(model).owner.op.description)(model, **options)
