"""What every public call does about the frameworks: their precision, meshes and gradients."""

import contextlib
import copy
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from tensorly.cp_tensor import CPTensor
from tensorly.parafac2_tensor import Parafac2Tensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from . import backend
from .backend import Array, Tensor, check_readable
from .errors import InputError, InputTypeError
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
        with backend.full_precision(), _eager((args, kwargs)), backend.outside_mesh():
            if mesh is None:
                return call(*args, **kwargs)
            sharding = sys.modules["jax"].sharding
            types = (sharding.AxisType.Auto,) * len(mesh.axis_names)
            automatic = sharding.AbstractMesh(mesh.axis_sizes, mesh.axis_names, types)
            args, kwargs = _mapped(functools.partial(_moved, automatic), (args, kwargs))
            return _mapped(functools.partial(_moved, mesh), call(*args, **kwargs))

    return cast(Call, _uncompiled(enter))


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

    return cast(Call, _uncompiled(enter))


def not_differentiated(x: Tensor, call: str) -> tuple[Tensor, Callable[[Tree], Tree]]:
    """For a `call` that JAX can compile but that has no gradient: its input, and a guard.

    The guard takes the results, and makes a backward pass through them an error.
    """
    problem = f"{call} has no gradient"
    if not backend.is_traced(x):
        return backend.detach(x), functools.partial(behind, barrier(x, problem))

    def refuse(*_: Any) -> None:
        raise InputError(f"{problem}. Pass its input through jax.lax.stop_gradient.")

    constant = sys.modules["jax"].custom_jvp(lambda x: x)
    constant.defjvp(refuse)
    return constant(x), lambda results: results


def barrier(inputs: Any, problem: str, remedy: str = "Detach the input.") -> Tensor | None:
    """A zero that depends on the followed tensors in `inputs`, and fails when differentiated.

    The error states the `problem`. Without such tensors there is no barrier.
    """

    def refuse(_: Any) -> Tensor:
        raise InputError(f"{problem}. {remedy}")

    zeros = []
    for x in filter(is_followed, _tensors(inputs)):
        check_readable(backend.detach(x), "The input")
        zeros += with_pullback(x, [backend.to_backend(0.0, x)], refuse)
    return _exportable(sum(zeros)) if zeros else None


def behind(stop: Tensor | None, results: Tree) -> Tree:
    """`results`, such that a backward pass through any of them meets the barrier `stop`."""

    def tied(x: Tensor) -> Tensor:
        if backend.dtype_of(x).kind not in "fc":
            return x
        return _exportable(x + backend.astype(stop, backend.dtype_of(x)))

    return results if stop is None else _mapped(tied, results)


def with_pullback(
    x: Tensor, outputs: Sequence[Tensor], pullback: Callable[[list[Array]], Tensor]
) -> list[Tensor]:
    """`outputs`, found from the values of `x`, which a framework can differentiate once in reverse.

    `pullback` takes their cotangents, on the host, to that of `x`.
    """

    def pulled(cotangents: Sequence[Tensor]) -> Tensor:
        values = [backend.detach(cotangent) for cotangent in cotangents]
        if any(map(backend.is_transformed, values)):
            raise InputTypeError(
                "This backward pass is traced, but must read its values. "
                "Take one gradient at a time, outside jit, vmap and jacrev."
            )
        with backend.quiet_host(), backend.outside_mesh():
            return pullback([backend.to_host(value) for value in values])

    def final(*sources: Any, gradient: Tensor) -> Tensor:
        problem = "An implicit gradient has no gradient of its own"
        return behind(barrier(sources, problem, "Treat it as a constant."), gradient)

    if backend.owner(x) == "pytorch":

        def forward(context: Any, x: Tensor) -> tuple[Tensor, ...]:
            context.save_for_backward(x)  # so that PyTorch notices a change in place
            return tuple(output.clone() for output in outputs)

        def backward(context: Any, *cotangents: Tensor) -> Tensor:
            return final(context.saved_tensors, cotangents, gradient=pulled(cotangents))

        def jvp(*_: Any) -> None:
            raise InputTypeError("This call has no gradient in forward mode. Detach the input.")

        steps: Any = forward, backward, jvp
        methods = {step.__name__: staticmethod(step) for step in steps}
        function: Any = type("Pullback", (sys.modules["torch"].autograd.Function,), methods)
        return list(function.apply(x))
    jax, sharding = sys.modules["jax"], backend.detach(x).sharding

    def placed(x: Tensor, cotangents: list[Tensor]) -> tuple[Tensor]:
        gradient = pulled(cotangents)
        with backend.outside_mesh():
            return (final(x, cotangents, gradient=jax.device_put(gradient, sharding)),)

    function = jax.custom_vjp(lambda x: list(outputs))
    function.defvjp(lambda x: (function(x), x), placed)
    return function(x)


def _uncompiled(call: Callable[..., Any]) -> Callable[..., Any]:
    """`call`, kept out of ``torch.compile``, which would turn NumPy's steps into PyTorch's."""

    @functools.wraps(call)
    def enter(*args: Any, **kwargs: Any) -> Any:
        if (torch := sys.modules.get("torch")) and torch.compiler.is_compiling():
            return torch.compiler.disable(call)(*args, **kwargs)
        return call(*args, **kwargs)

    return enter


def _eager(arguments: Any) -> contextlib.AbstractContextManager[Any]:
    """A context in which steps on constant `arguments` run at once, even inside ``jax.jit``."""
    if backend.active() != "jax" or is_followed(_tensors(arguments)):
        return contextlib.nullcontext()
    return sys.modules["jax"].core.eval_context()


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
    if not isinstance(tree, (list, CPTensor, Parafac2Tensor, TTTensor, TuckerTensor)):
        return tree
    twin = copy.copy(tree)
    if isinstance(tree, list):
        twin[:] = [_mapped(change, item) for item in tree]
    if hasattr(tree, "__dict__"):
        vars(twin).update(_mapped(change, vars(tree)))
    return twin
