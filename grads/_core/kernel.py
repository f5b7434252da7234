"""A JAX primitive that carries an array function and traces it only when it is lowered.

By then the platform, the device count and any `vmap` batch are known, so the function can pick
its implementation from them. This is the one module that touches JAX's extension interfaces for
primitives, which can change between releases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from grads._core.bounded_jit import bounded_jit

BatchDims = tuple[int | None, ...]

FORCED = jax.make_user_context(default_value="auto")  # an implementation; part of jit's cache key


@dataclass(frozen=True)
class Target:
    """Where a kernel will run."""

    cpu: bool = False
    partitioned: bool = False  # XLA will split the program over several devices
    symbolic: bool = False  # some sizes are unknown, as under `jax.export`
    exported: bool = False
    can_raise: bool = True  # an error in a host callback stops the program; a TPU may run on
    operand_is_kept: bool = False  # the array that the kernel updates cannot be overwritten

    @property
    def tuned(self) -> bool:
        """Whether this is a CPU that holds whole arrays of known size."""
        return self.cpu and not self.partitioned and not self.symbolic


PORTABLE = Target(partitioned=True, symbolic=True)


@dataclass(frozen=True)
class Kernel:
    """An array function. Subclasses are frozen dataclasses, so equal kernels share compiled code.

    A kernel has no derivative unless it defines `jvp` or is called from a custom rule.
    """

    makes_nan: ClassVar[bool] = True  # false for a kernel that only moves data
    # Lowered anew at each use, so that it sees where its operands come from.
    in_situ: ClassVar[bool] = False
    varies_together: ClassVar[bool] = True  # its operands do, over the axes of a `shard_map`

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        raise NotImplementedError

    def run_eagerly(self, *args: Array) -> Sequence[Array]:
        # On a NaN, `debug_nans` would run the jitted function eagerly, which leads back here.
        with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
            results = _compiled(self, *args)
        for kind, flag, is_bad in (
            ("nan", jax.debug_nans, jnp.isnan),
            ("inf", jax.debug_infs, jnp.isinf),
        ):
            if flag.value and any(is_bad(x).any() for x in filter(_is_inexact, results)):
                raise FloatingPointError(f"invalid value ({kind}) encountered in jaxops's {self}")
        return results

    def __call__(self, *args: Array) -> list[Array]:
        primitive = _in_situ_p if self.in_situ else _kernel_p
        operands = vary_together(*args) if self.varies_together else args
        results = primitive.bind(*operands, kernel=self, forced=FORCED.value)
        return list(map(_shown_to_checkify, results)) if self.makes_nan else results

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return jax.make_jaxpr(partial(self.run, PORTABLE))(*types).out_avals

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        """Apply the kernel over a `vmap` batch; return the results and their batch axes."""
        results = Vmapped(self, dims)(*args)
        return results, (0,) * len(results)

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        raise NotImplementedError(f"{self} has no derivative")

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError(f"{self} is not linear")

    def lower(self, target: Target, context: Any, *values: Any) -> Any:
        return mlir.lower_fun(lambda *args: self.run(target, *args))(context, *values)


@dataclass(frozen=True)
class Vmapped(Kernel):
    """A kernel under `jax.vmap`."""

    inner: Kernel
    dims: BatchDims

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return jax.vmap(partial(self.inner.run, target), self.dims)(*args)


@dataclass(frozen=True)
class HostCall(Kernel):
    """Call `function` in Python on scalars and return the first of them.

    Unlike `jax.pure_callback`, which picks one device, it runs on each, so that all can raise.
    """

    in_situ = True  # on a TPU each callback needs a channel of its own
    function: Callable[..., None]

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return types[:1]

    def lower(self, target: Target, context: Any, *values: Any) -> Any:
        def call(*scalars: Any) -> Sequence[Any]:
            self.function(*scalars)
            return scalars[:1]

        types = context.avals_in, context.avals_out
        # A side effect keeps XLA from dropping the call, but its partitioner refuses one.
        pinned = not target.partitioned
        return mlir.emit_python_callback(
            context, call, None, values, *types, has_side_effect=pinned, returns_token=False
        )[0]


def is_kept_by_caller(value: Any) -> bool:
    """Whether an MLIR value is an argument of the whole program that was not donated."""
    while getattr(value.owner, "name", None) == "stablehlo.reshape":
        value = value.owner.operands[0]
    if not isinstance(value.owner, mlir.ir.Block):
        return False
    function: Any = value.owner.owner.operation
    if function.name != "func.func" or function.attributes["sym_name"].value != "main":
        return False
    notes = function.attributes.get("arg_attrs")
    own = notes[mlir.ir.BlockArgument(value).arg_number] if notes else ()
    return "tf.aliasing_output" not in own and "jax.buffer_donor" not in own


def batch_first(args: Sequence[Array], dims: BatchDims) -> tuple[int, list[Array]]:
    """The size of a `vmap` batch, and each array with it in front; with 1 there if it is shared."""
    pairs = list(zip(args, dims, strict=True))
    size = next(x.shape[dim] for x, dim in pairs if dim is not None)
    return size, [x[None] if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in pairs]


def vary_together(*arrays: Array) -> list[Array]:
    """Inside `shard_map`, mark each array as varying over every mesh axis that any one does."""
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    joint = frozenset().union(*own)
    return [
        array if axes == joint else lax.pcast(array, tuple(joint - axes), to="varying")
        for array, axes in zip(arrays, own, strict=True)
    ]


def _is_inexact(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _shown_to_checkify(x: Array) -> Array:
    """`checkify` looks for NaN after JAX's own primitives alone. XLA removes a pad by nothing."""
    if not (isinstance(x, jax.core.Tracer) and _is_inexact(x)):
        return x
    return lax.pad(x, x.dtype.type(0), [(0, 0, 0)] * x.ndim)


@bounded_jit(0)
def _compiled(kernel: Kernel, *args: Array) -> list[Array]:
    return kernel(*args)


def _batch(kernel: Kernel, _: Any, args: Sequence[Array], dims: Sequence[int | None]) -> Any:
    if any(dim is not None for dim in dims):
        return kernel.batch(args, tuple(dims))
    results = kernel(*args)
    return results, [None] * len(results)


def _lower(kernel: Kernel, context: Any, *values: Any) -> Any:
    devices = context.module_context.axis_context
    if isinstance(devices, mlir.SPMDAxisContext):
        partitioned = devices.manual_axes != set(devices.mesh.axis_names)
    else:
        partitioned = devices.num_devices > 1
    sizes = [size for aval in (*context.avals_in, *context.avals_out) for size in aval.shape]
    symbolic = any(map(jax.export.is_symbolic_dim, sizes))
    exported = context.module_context.lowering_parameters.for_export
    platforms = {*(context.platforms or context.module_context.platforms)}
    cpu, can_raise = platforms == {"cpu"}, platforms <= {"cpu", "cuda", "rocm"}
    return kernel.lower(Target(cpu, partitioned, symbolic, exported, can_raise), context, *values)


def _rule(method: Callable[..., Any]) -> Callable[..., Any]:
    """JAX may apply a rule long after the call, so it brings back the implementation in force."""

    def apply(*args: Any, kernel: Kernel, forced: str) -> Any:
        with FORCED(forced):
            return method(kernel, *args)

    return apply


def _primitive(name: str) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(_rule(lambda kernel, *args: kernel.run_eagerly(*args)))
    primitive.def_abstract_eval(lambda *types, kernel, forced: kernel.result_types(*types))
    batching.fancy_primitive_batchers[primitive] = _rule(_batch)
    ad.primitive_jvps[primitive] = _rule(lambda kernel, args, dots: kernel.jvp(args, dots))
    ad.primitive_transposes[primitive] = _rule(lambda kernel, cts, *xs: kernel.transpose(cts, xs))
    return primitive


_kernel_p, _in_situ_p = _primitive("jaxops_kernel"), _primitive("jaxops_kernel_in_situ")
mlir.register_lowering(_kernel_p, _rule(_lower))
mlir.register_lowering(_kernel_p, _rule(_lower), platform="cpu")
mlir.register_lowering(_in_situ_p, _rule(_lower), cacheable=False)
