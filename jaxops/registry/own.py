"""The record of an op of the user's own, and its translation into one like jaxops's."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _dtypes
from jaxops.registry import record
from jaxops.registry.record import Call

Function = Callable[..., Any]
Calls = Sequence[Call | tuple[Any, ...]]
Samples = Calls | Callable[[np.dtype], Calls]

# In epsilons. Half precision has few to give: its sums belong in float32.
_TOLERANCE, _HALF_TOLERANCE = 32, 4


@dataclass(frozen=True)
class Op:
    """An op of your own, for `check_op`, `op_cases` and `jaxops.bench.bench_op`.

    Args:
        function: The op, as a JAX function.
        reference: The same in NumPy. It is given float64 or complex128 in place of narrower floats.
        samples: A list of small calls, each a tuple of arguments or a `Call`. Arrays are traced,
            and float ones are cast to each dtype; all else is static. To choose the dtypes of the
            arrays yourself, give a function from the dtype to such a list.
        dtypes: The dtypes to check.
        modes: The modes of differentiation to check. A `custom_vjp` has only "rev".
        skip: Checks that do not apply, such as "second order" or "export".
        tolerance: The error allowed in a float result, in epsilons, relative to its largest entry.
            By default 32, or 4 in half precision.
        result_dtype: That of the first result, if it is not in the precision of the arguments.
        baseline: A JAX function with the same signature, for the benchmark to compare with.
        workloads: Calls for the benchmark, given like `samples`; those by default.
        name: For reports; the function's by default.

    Examples:
        >>> from jaxops.testing import Op, check_op
        >>> check_op(Op(jnp.tanh, np.tanh, [(np.linspace(-1, 1, 5),)]), checks="value").passed
        True
    """

    function: Function
    reference: Function
    samples: Samples
    _: KW_ONLY
    dtypes: Any = ("float32",)
    modes: str | Sequence[str] = ("fwd", "rev")
    skip: str | Sequence[str] = ()
    tolerance: float | None = None
    result_dtype: Any = None
    baseline: Function | None = None
    workloads: Samples | None = None
    name: str = ""

    def __post_init__(self) -> None:
        for field in ("function", "reference", *["baseline"] * (self.baseline is not None)):
            if not callable(value := getattr(self, field)):
                raise TypeError(f"Op: {field} must be a function, got {type(value).__name__}")
        if self.tolerance is not None and not (
            isinstance(self.tolerance, numbers.Real) and 0 <= float(self.tolerance) < np.inf
        ):
            raise ValueError(f"Op: tolerance must be 0 or more epsilons, got {self.tolerance!r}")
        named = getattr(self.function, "func", self.function)  # as of a partial
        object.__setattr__(self, "name", self.name or getattr(named, "__name__", "op"))
        object.__setattr__(self, "dtypes", dtype_names("Op", self.dtypes, _dtypes.ALL))
        for field in ("samples", "workloads"):
            if (given := getattr(self, field)) is not None and not callable(given):
                object.__setattr__(self, field, _as_calls(field, given))

    def calls(self, dtype: Any, timed: bool = False) -> list[Call]:
        """The samples, or the workloads if `timed`, in one dtype."""
        field = "workloads" if timed and self.workloads is not None else "samples"
        given, dtype = getattr(self, field), jnp.dtype(dtype)
        if callable(given):
            return _as_calls(field, given(dtype))
        return [_cast(call, dtype) for call in given]

    def as_record(self, dtype: str) -> record.Op:
        """For one dtype, on which the defaults depend."""
        inexact = _dtypes.inexact_dtype(jnp.dtype(dtype))
        default = _HALF_TOLERANCE if jnp.finfo(inexact).bits < 32 else _TOLERANCE
        return record.Op(
            self.function,
            lambda draw: self.calls(draw.dtype),
            self.reference,
            errors=(),
            workloads=(),
            result_dtype=lambda _: self.result_dtype,
            tolerance=default if self.tolerance is None else self.tolerance,
        )


def dtype_names(subject: str, given: Any, allowed: Sequence[str]) -> tuple[str, ...]:
    """One dtype or several, in any spelling, as names."""
    listed = given if isinstance(given, list | tuple) else [given]
    try:
        names = [jnp.dtype(dtype).name for dtype in listed]
    except TypeError:
        names = list(map(str, listed))
    if not names or not set(names) <= set(allowed):
        raise ValueError(f"the dtypes of {subject} are {', '.join(allowed)}; got {names}")
    return tuple(dict.fromkeys(names))


def _as_calls(field: str, given: Any) -> list[Call]:
    is_list = isinstance(given, Iterable) and not hasattr(given, "shape")
    calls = list(given) if is_list else []
    if not calls or not all(isinstance(call, Call | tuple) for call in calls):
        raise TypeError(
            f"Op: {field} must be a list of calls, each a tuple of arguments or a Call; "
            "for one call with one argument write [(x,)]"
        )
    calls = [call if isinstance(call, Call) else Call(*call) for call in calls]
    pairs = (jax.tree.map(_on_host, (x.args, x.kwargs), is_leaf=_is_floats) for x in calls)
    calls = [Call(*args, **kwargs) for args, kwargs in pairs]
    if not all(call.operands for call in calls):
        raise ValueError(f"Op: each call in {field} needs an array among its arguments")
    return calls


def _is_floats(value: Any) -> bool:
    """Whether it is a list that stands for a float array. Integers may be axes or sizes."""
    kinds = set(map(type, jax.tree.leaves(value))) if isinstance(value, list) else set()
    return bool(kinds - {int}) and kinds <= {int, float, complex}


def _on_host(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, jax.Array | list) else value


def _cast(call: Call, dtype: np.dtype) -> Call:
    """Real and complex arrays side by side stay so, and take the dtype's precision."""
    has_complex = any(x.dtype.kind == "c" for x in call.operands)

    def cast(x: np.ndarray) -> np.ndarray:
        if not jnp.issubdtype(x.dtype, jnp.inexact):
            return x
        if not has_complex:
            return x.astype(dtype)
        real = jnp.finfo(_dtypes.inexact_dtype(dtype)).dtype
        return x.astype(jnp.promote_types(real, "complex64") if x.dtype.kind == "c" else real)

    return call.bind(Call)(*map(cast, call.operands))
