"""What every public call does about the frameworks: their precision, meshes and gradients."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from . import backend
from .backend import Tensor, check_readable
from .errors import InputError
from .estimator import Estimator
from .tracing import is_followed

Call = TypeVar("Call", bound=Callable[..., Any])
Tree = TypeVar("Tree")


def entry(call: Call) -> Call:
    """Run `call` in full precision, and leave the sharding of its steps to JAX's compiler.

    On a mesh with explicit axes, each product, slice and reshape would have to name its own.
    So the arguments move to the same mesh with automatic axes, and the results move back.
    """

    @functools.wraps(call)
    def enter(*args: Any, **kwargs: Any) -> Any:
        if backend.active() == "numpy":
            return call(*args, **kwargs)
        mesh = _explicit_mesh((args, kwargs))
        with backend.full_precision(), backend.outside_mesh():
            if mesh is None:
                return call(*args, **kwargs)
            automatic = sys.modules["jax"].sharding.AbstractMesh(mesh.axis_sizes, mesh.axis_names)
            args, kwargs = _mapped(functools.partial(_moved, automatic), (args, kwargs))
            return _mapped(functools.partial(_moved, mesh), call(*args, **kwargs))

    return cast(Call, enter)


def without_gradient(call: Call) -> Call:
    """An `entry` that reads the values of its arguments, so that its results have no gradient.

    A traced argument is refused. If PyTorch records one, the results are put behind a `barrier`.
    The results of a fit are the estimator's fitted attributes.
    """
    entered, signature = entry(call), inspect.signature(call)

    @functools.wraps(call)
    def enter(*args: Any, **kwargs: Any) -> Any:
        if not is_followed(_tensors((args, kwargs))):
            return entered(*args, **kwargs)
        for name, argument in signature.bind(*args, **kwargs).arguments.items():
            for x in _tensors(argument):
                check_readable(x, name)
        result = entered(*args, **kwargs)
        stop = barrier((args, kwargs), f"{call.__qualname__} has no gradient")
        if not isinstance(result, Estimator):
            return behind(stop, result)
        fitted = {name: value for name, value in vars(result).items() if name.endswith("_")}
        vars(result).update(behind(stop, fitted))
        return result

    return cast(Call, enter)


def barrier(inputs: Any, problem: str, remedy: str = "Detach the input.") -> Tensor | None:
    """A zero that depends on the followed tensors in `inputs`, and fails when differentiated.

    The error states the `problem`. Without such tensors there is no barrier.
    """

    def refuse(_: Any) -> Tensor:
        raise InputError(f"{problem}. {remedy}")

    zeros = []
    for x in filter(is_followed, _tensors(inputs)):
        check_readable(backend.detach(x), "The input")
        zeros += backend.with_pullback(x, [backend.to_backend(0.0, x)], refuse)
    return _exportable(sum(zeros)) if zeros else None


def behind(stop: Tensor | None, results: Tree) -> Tree:
    """`results`, such that a backward pass through any of them meets the barrier `stop`."""

    def tied(x: Tensor) -> Tensor:
        if backend.dtype_of(x).kind not in "fc":
            return x
        return _exportable(x + backend.astype(stop, backend.dtype_of(x)))

    return results if stop is None else _mapped(tied, results)


def _exportable(x: Tensor) -> Tensor:
    """`x`, which NumPy, copies and pickles take as if detached: they can lose no gradient."""
    if backend.owner(x) == "pytorch":
        plain = x.detach()
        x.numpy, x.__deepcopy__ = plain.numpy, plain.__deepcopy__
        x.__reduce_ex__ = plain.__reduce_ex__
    return x


def _explicit_mesh(arguments: Any) -> Any:
    """The mesh of an argument, or else of the context, if it has explicit axes."""
    if backend.active() != "jax":
        return None
    jax = sys.modules["jax"]
    meshes = [jax.typeof(x).sharding.mesh for x in _tensors(arguments) if backend.owner(x) == "jax"]
    return next((m for m in [*meshes, jax.sharding.get_abstract_mesh()] if m.explicit_axes), None)


def _moved(mesh: Any, x: Tensor) -> Tensor:
    """`x` on `mesh`, which has the devices of its own. An array on no mesh stays as it is."""
    jax = sys.modules["jax"]
    if backend.owner(x) != "jax" or (own := jax.typeof(x).sharding.mesh).empty or own == mesh:
        return x
    if not backend.is_traced(x):
        named = x.sharding.mesh.update(axis_types=mesh.axis_types)
        return jax.device_put(x, jax.NamedSharding(named, x.sharding.spec))
    with jax.sharding.use_abstract_mesh(mesh):
        return jax.sharding.reshard(x, jax.P())


def _tensors(tree: Any) -> list[Tensor]:
    """The PyTorch and JAX tensors in nested containers."""
    found: list[Tensor] = []

    def note(x: Tensor) -> Tensor:
        found.append(x)
        return x

    if backend.active() != "numpy":
        _mapped(note, tree)
    return found


def _mapped(change: Callable[[Tensor], Tensor], tree: Any) -> Any:
    """A copy of nested containers, with a `change` to each PyTorch or JAX tensor in them."""
    if backend.owner(tree) in ("pytorch", "jax"):
        return change(tree)
    if isinstance(tree, dict):
        return {key: _mapped(change, value) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)([_mapped(change, item) for item in tree])
    if not isinstance(tree, (list, CPTensor, TTTensor)):
        return tree
    twin = copy.copy(tree)
    if isinstance(tree, list):
        twin[:] = [_mapped(change, item) for item in tree]
    if hasattr(tree, "__dict__"):
        vars(twin).update(_mapped(change, vars(tree)))
    return twin
