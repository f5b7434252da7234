"""Runs an op's registry record against an implementation of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from grads._kernels import select
from jaxops import registry
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, Op
from jaxops.testing._gradcheck import check_grads
from jaxops.testing._op_report import DtypeResult, OpReport

Function = Callable[..., Any]


def check_op(
    name: str,
    implementation: Function | None = None,
    *,
    dtypes: Sequence[Any] | str | None = None,
    device: Any = None,
    modes: Sequence[str] = ("fwd", "rev"),
    seed: int = 0,
) -> OpReport:
    """Check an implementation of the op `name`, and report for each dtype.

    Values are compared with NumPy's, eagerly and under `jit`; gradients go through `check_grads`;
    and bad calls must raise. jaxops's own op is also run on larger samples, with each
    implementation of its kernels forced. A failure is reported, not raised: use
    `assert check_op(...)`.

    Args:
        name: The op, as in `python -m jaxops ops`.
        implementation: A function with the op's signature; jaxops's own by default.
        dtypes: The dtypes to check; all that the op lists by default, 64-bit ones included.
        device: A `jax.Device`, or a name such as "cpu" or "gpu:1".
        modes: The modes of differentiation to check; `()` checks none.
        seed: Draws other shapes and values.

    Examples:
        >>> from jaxops.testing import check_op
        >>> check_op("sin", jnp.cos, dtypes="float32").passed
        False
    """
    op = registry.find(name)
    function = op.function if implementation is None else implementation
    if not callable(function):
        raise TypeError(f"check_op: implementation must be a function, got {function!r}")
    with jax.default_device(find_device(device)):
        results = {
            dtype: _check_dtype(op, function, dtype, modes, seed) for dtype in _listed(op, dtypes)
        }
        return OpReport(op.name, results, list(_accepted_bad_calls(op, function)))


def find_device(device: Any) -> Any:
    if not isinstance(device, str):
        return device or jax.config.values["jax_default_device"]
    platform, _, number = device.partition(":")
    try:
        return jax.devices(platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError):
        raise ValueError(f"there is no device {device!r}; JAX sees {jax.devices()}") from None


def _listed(op: Op, dtypes: Any) -> Sequence[str]:
    if dtypes is None:
        return op.dtypes
    given = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    names = [dtype if isinstance(dtype, str) else jnp.dtype(dtype).name for dtype in given]
    if not names or not set(names) <= set(op.dtypes):
        raise ValueError(f"the dtypes of {op.name} are {', '.join(op.dtypes)}; got {names}")
    return names


def precision_for(dtype: Any) -> Any:
    """A context in which `dtype` exists."""
    return jax.enable_x64(jax.enable_x64.value or jax.dtypes.canonicalize_dtype(dtype) != dtype)


def _check_dtype(
    op: Op, function: Function, dtype: str, modes: Sequence[str], seed: int
) -> DtypeResult:
    result = DtypeResult(dtype)
    draw = Draw(dtype, seed)

    @contextmanager
    def recorded(stage: str, call: Call) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever the implementation raises is a finding
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            result.failures.append(f"{stage} of {op.name}{call}: {kind}{error}")

    with precision_for(draw.dtype):
        for call in op.samples(draw):
            bound, operands = call.bind(function), jax.device_put(call.operands)
            for stage, run in (("eager value", bound), ("jitted value", jax.jit(bound))):
                with recorded(stage, call):
                    _require_value(op, call, result, run(*operands))
            if modes and op.differentiable and any(map(_is_inexact, operands)):
                with recorded("gradient", call):
                    smooth = call.bind(lambda *a, **k: op.invariants(function(*a, **k)))
                    report = check_grads(smooth, operands, modes=modes, seed=seed, transforms=())
                    result.gradient_error = max(report.max_error, result.gradient_error or 0.0)
        # An op that promotes integers gives them the kernels of floats.
        is_promoted = _is_inexact(np.dtype(op.result_dtype(draw.dtype))) > _is_inexact(draw.dtype)
        if function is op.function and op.large_samples and not is_promoted:
            for call in op.large_samples(draw):
                with recorded("implementations", call):
                    _check_implementations(op, call, result, bool(modes) and op.differentiable)
    return result


def _check_implementations(op: Op, call: Call, result: DtypeResult, with_gradients: bool) -> None:
    """Hold each implementation's values to NumPy's, and its gradients to the reference's."""

    def run(*operands: Any) -> tuple[Any, list[Any]]:
        value, pull_back = jax.vjp(call.bind(op.function), *operands)
        smooth, to_value = jax.vjp(op.invariants, value)
        if not (with_gradients and all(map(_is_inexact, jax.tree.leaves(value)))):
            return value, []
        seeds = jax.tree.map(lambda y: Draw(y.dtype).values(*y.shape), smooth)
        return value, list(filter(_is_inexact, pull_back(*to_value(seeds))))

    def forced(name: str) -> list[Any]:
        with jaxops.implementation(name):
            value, gradients = jax.jit(run)(*call.operands)
        result.implementations = sorted({*result.implementations, name})
        _require_value(op, call, result, value, f"{name!r} ")
        return gradients

    with select.recording_offers() as offers:
        expected = forced("reference")
    for name in sorted({name for _, name in offers}):
        for found, wanted in zip(forced(name), expected, strict=True):
            error = relative_error(found, wanted)
            # Both are rounded, and a gradient's sums are longer than those of the value.
            if not error <= 8 * max(op.tolerance, 1) * jnp.finfo(wanted.dtype).eps:
                raise AssertionError(
                    f"{name!r} differs from the reference's gradient by {error:.2g}"
                )


def _require_value(op: Op, call: Call, result: DtypeResult, value: Any, subject: str = "") -> None:
    error, allowed = value_error(op, call, jnp.dtype(result.dtype), value)
    result.value_error = max(error, result.value_error or 0.0)
    if not error <= allowed:
        raise AssertionError(f"{subject}differs from NumPy by {error:.2g} (> {allowed:.2g})")


def _is_inexact(array: Any) -> bool:
    return jnp.issubdtype(getattr(array, "dtype", array), jnp.inexact)


def _widest(array: Any) -> np.ndarray:
    host = np.asarray(array)
    return host.astype("c16" if host.dtype.kind == "c" else "f8") if _is_inexact(host) else host


def value_error(op: Op, call: Call, dtype: np.dtype, result: Any) -> tuple[float, float]:
    """The error of `result` relative to the largest entry of NumPy's, and the error allowed."""
    wanted = jnp.dtype(op.result_dtype(dtype))
    came = jax.tree.leaves(result)[0].dtype
    if came != wanted:
        raise AssertionError(f"the result has dtype {came}, expected {wanted}")
    expected = call.bind(op.reference)(*map(_widest, call.operands))
    shapes = [[np.shape(leaf) for leaf in jax.tree.leaves(tree)] for tree in (result, expected)]
    if shapes[0] != shapes[1]:
        raise AssertionError(f"the result has shape {shapes[0]}, expected {shapes[1]}")
    trees = [op.invariants(tree) for tree in (jax.tree.map(_widest, result), expected)]
    errors = map(relative_error, *map(jax.tree.leaves, trees))
    eps = float(jnp.finfo(wanted).eps) if jnp.issubdtype(wanted, jnp.inexact) else 0.0
    return max(errors), op.tolerance * eps


def relative_error(found: Any, expected: Any) -> float:
    """The largest difference over the largest expected entry; infinite for a stray NaN."""
    found, expected = _widest(found), _widest(expected)
    differs = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    if not differs.any():
        return 0.0
    gaps = abs(found[differs].astype(complex) - expected[differs])
    scale = abs(expected[np.isfinite(expected)].astype(complex)).max(initial=0)
    return float(np.nan_to_num(gaps.max() / (scale or 1), nan=np.inf, posinf=np.inf))


def _accepted_bad_calls(op: Op, function: Function) -> Iterator[str]:
    for case in op.errors:
        if case.mentions == "limits" and function is not op.function:
            continue  # another implementation may really try to allocate it
        try:
            jax.block_until_ready(function(*case.call.args, **case.call.kwargs))
        except Exception:
            continue
        yield f"bad input: {op.name}{case.call} did not raise ({case.mentions})"
