"""What the registry knows of an op. Tests, checks, docs and benchmarks all follow from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxops import _dtypes
from jaxops._checks.signature import supported_dtypes
from jaxops.registry.draw import Draw


def precision_for(dtype: Any) -> Any:
    """A context in which `dtype` exists."""
    is_wide = jax.dtypes.canonicalize_dtype(dtype) != jax.numpy.dtype(dtype)
    return jax.enable_x64(jax.enable_x64.value or is_wide)


class _Shown(str):
    __repr__ = str.__str__


class Call:
    """The arguments of one call. NumPy arrays among them are operands; the rest is static."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args, self.kwargs = args, kwargs
        self._leaves, self._tree = jax.tree.flatten((args, kwargs))

    @property
    def operands(self) -> list[np.ndarray]:
        return [leaf for leaf in self._leaves if isinstance(leaf, np.ndarray)]

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` as a function of this call's operands alone."""

        def of_operands(*operands: Any) -> Any:
            given = iter(operands)
            leaves = [next(given) if isinstance(x, np.ndarray) else x for x in self._leaves]
            args, kwargs = jax.tree.unflatten(self._tree, leaves)
            return function(*args, **kwargs)

        return of_operands

    def __repr__(self) -> str:
        def brief(*args: Any, **kwargs: Any) -> str:
            named = [f"{name}={value!r}" for name, value in kwargs.items()]
            return f"({', '.join([*map(repr, args), *named])})"

        return self.bind(brief)(*(_Shown(f"{x.dtype}{list(x.shape)}") for x in self.operands))


@dataclass(frozen=True)
class ErrorCase:
    """A call that must raise `error`, with the op's name and `mentions` in the message."""

    call: Call
    error: type[Exception]
    mentions: str


@dataclass(frozen=True)
class Workload:
    """One benchmark row. The spellings take the operands, after the library's module for a peer.

    `operands(draw, *sizes)` must suit any positive sizes: the benchmark scales the first to get
    smaller and larger jobs, and varies every size of 32 or more to get fresh shapes. Gradients
    are taken for each float operand. A peer's spelling is None where it lacks the op.
    """

    title: str  # formatted with the sizes
    sizes: tuple[int, ...]
    operands: Callable[..., Sequence[np.ndarray]]
    jaxops: Callable[..., Any]
    jnp: Callable[..., Any]
    torch: Callable[..., Any] | None
    paddle: Callable[..., Any] | None
    reads_sparsely: bool = False  # no more of the first operand is read than the result holds


@dataclass(frozen=True)
class Op:
    """One public op."""

    function: Callable[..., Any]
    # A few small calls whose data has the draw's dtype, away from kinks; shapes vary with the seed.
    samples: Callable[[Draw], Iterable[Call]]
    # The op in NumPy. It is given float64 or complex128 in place of narrower floats.
    reference: Callable[..., Any]
    errors: tuple[ErrorCase, ...]
    workloads: tuple[Workload, ...]
    # Calls that are large enough to reach every tuned implementation under the op.
    large_samples: Callable[[Draw], Iterable[Call]] | None = None
    # The dtype of the (first) result for data of a given dtype; None leaves it to the reference.
    result_dtype: Callable[[np.dtype], Any] = lambda dtype: dtype
    # The error allowed in a float result, in epsilons of its dtype, relative to its largest entry.
    tolerance: float = 0
    differentiable: bool = True
    # Maps a result that is not unique, such as an SVD, to arrays that are. NumPy or JAX goes in.
    invariants: Callable[[Any], Any] = lambda result: result

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def dtypes(self) -> tuple[str, ...]:
        """The op's dtypes that samples can be drawn in."""
        return tuple(dtype for dtype in _dtypes.ALL if dtype in supported_dtypes(self.name))
