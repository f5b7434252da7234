"""How far a result is from what it should be."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import _dtypes
from jaxops.registry.record import Call, Op


def is_inexact(array: Any) -> bool:
    return jnp.issubdtype(getattr(array, "dtype", array), jnp.inexact)


def _widest(array: Any) -> np.ndarray:
    host = np.asarray(array)
    return host.astype("c16" if host.dtype.kind == "c" else "f8") if is_inexact(host) else host


def coarsest_epsilon(tree: Any) -> float:
    floats = filter(is_inexact, jax.tree.leaves(tree))
    return max((float(jnp.finfo(x.dtype).eps) for x in floats), default=0.0)


def value_error(op: Op, call: Call, dtype: np.dtype, result: Any) -> tuple[float, float]:
    """The error of `result` relative to the largest entry of NumPy's, and the error allowed."""
    try:
        expected = call.bind(op.reference)(*map(_widest, call.operands))
    except Exception as error:
        raise AssertionError(f"the reference raised {type(error).__name__}: {error}") from error
    shapes = [[np.shape(leaf) for leaf in jax.tree.leaves(tree)] for tree in (result, expected)]
    came, wanted = jax.tree.leaves(result)[0].dtype, op.result_dtype(dtype)
    if wanted is None:
        wanted = _usual_dtype(dtype, came, np.asarray(jax.tree.leaves(expected)[0]).dtype)
    if came != jnp.dtype(wanted):
        raise AssertionError(f"the result has dtype {came}, expected {jnp.dtype(wanted)}")
    if shapes[0] != shapes[1]:
        raise AssertionError(f"the result has shape {shapes[0]}, expected {shapes[1]}")
    trees = [op.invariants(tree) for tree in (jax.tree.map(_widest, result), expected)]
    errors = map(relative_error, *map(jax.tree.leaves, trees))
    return max(errors), op.tolerance * coarsest_epsilon(result)


def _usual_dtype(data: np.dtype, came: np.dtype, of_reference: np.dtype) -> np.dtype:
    """The reference's kind, in the precision of the data. Integers may have any width."""
    if not is_inexact(of_reference):
        return of_reference if is_inexact(came) else came
    real = jnp.finfo(_dtypes.inexact_dtype(data)).dtype
    return jnp.promote_types(real, "complex64") if of_reference.kind == "c" else real


def relative_error(found: Any, expected: Any) -> float:
    """The largest difference over the largest expected entry.

    It is infinite for a stray NaN, and for a wrong integer, which no rounding explains.
    """
    found, expected = _widest(found), _widest(expected)
    differs = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    if not differs.any():
        return 0.0
    if not is_inexact(found):
        return np.inf
    gaps = abs(found[differs].astype(complex) - expected[differs])
    scale = abs(expected[np.isfinite(expected)].astype(complex)).max(initial=0)
    return float(np.nan_to_num(gaps.max() / (scale or 1), nan=np.inf, posinf=np.inf))
