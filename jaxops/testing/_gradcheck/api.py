"""The entry point: validate the call, then check each order in turn."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .context import Context
from .first_order import FirstOrderCheck
from .flat_function import derivative_of, flatten
from .infinities import count_infinities, with_infinities_held
from .options import MAX_ORDER, MODE_NAMES, TRANSFORMS, Options, Tolerance, integer
from .report import GradientError, GradientReport
from .staging import full_products


@full_products()
def check_grads(
    f: Callable[..., Any],
    args: Iterable[Any],
    order: int = 1,
    modes: str | Sequence[str] = ("fwd", "rev"),
    atol: Tolerance = None,
    rtol: Tolerance = None,
    eps: float | None = None,
    *,
    argnums: int | Sequence[int] | None = None,
    seed: int = 0,
    transforms: str | Sequence[str] = ("jit", "vmap"),
) -> GradientReport:
    """Check the derivatives of `f` at `args` against finite differences.

    It takes the calls that `jax.test_util.check_grads` takes. Steps and tolerances are measured
    from `f`, so the verdict does not depend on scale, size or dtype.

    Args:
        f: a pure function. Arguments and results may be pytrees.
        args: its arguments. Leaves that are not floating-point are held constant, and so are
            infinite entries of arguments and results, as in a mask.
        order: derivatives up to this order are checked, at most 6.
        modes: any of "fwd", "rev" and "lin" (`jax.linearize`).
        atol: added to the measured tolerance; a number, or a dictionary by dtype.
        rtol: likewise, relative to each entry.
        eps: the step at which the search for the best step starts.
        argnums: the arguments to differentiate; all by default.
        seed: selects the random tangents and cotangents.
        transforms: any of "jit" and "vmap", which must agree with a plain call. One that `f` does
            not support is listed in the report's `skipped`.

    Returns:
        A report with the worst relative error in `max_error`.

    Raises:
        GradientError: an `AssertionError`, if a derivative is wrong or cannot be verified here.

    >>> import jax.numpy as jnp
    >>> check_grads(jnp.sin, (jnp.array([1000.0, 2000.0]),), order=2).max_error < 1e-5
    True
    """
    order = integer("order", order, 1, MAX_ORDER)
    modes = _choices("modes", modes, MODE_NAMES)
    if not modes:
        raise ValueError(f"check_grads: modes is empty; choose from {tuple(MODE_NAMES)}")
    transforms = _choices("transforms", transforms, TRANSFORMS)
    first_step, seed = _non_negative("eps", eps) or None, integer("seed", seed, 0)
    flat = flatten(f, args, argnums)
    dtypes = [spec.dtype for spec in flat.inputs + flat.outputs]
    absolute, relative = _tolerance("atol", atol, dtypes), _tolerance("rtol", rtol, dtypes)
    options = Options(modes, transforms, absolute, relative, first_step, seed)
    report = GradientReport(str(getattr(f, "__name__", type(f).__name__)))
    try:
        if infinities := count_infinities(flat):
            flat = with_infinities_held(flat, options)
            report.held_fixed = infinities - count_infinities(flat)
        flats = [flat]
        for current in range(1, order + 1):
            if current > 1:
                flats = [derivative_of(p, mode, options) for p in flats for mode in modes]
            # Overflow and NaN are findings here, and are looked for explicitly.
            with np.errstate(all="ignore"):
                for flat in flats:
                    FirstOrderCheck(Context(flat, options, report)).run()
    except GradientError as error:
        report.failure, error.report = str(error), report
        raise error.with_traceback(None) from error.__cause__
    return report


def _choices(name: str, given: Any, allowed: Iterable[str]) -> tuple[str, ...]:
    known = tuple(allowed)
    if not isinstance(given, Iterable):
        raise TypeError(f"check_grads: {name} must be a sequence out of {known}, got {given!r}")
    chosen = (given,) if isinstance(given, str) else tuple(given)
    for choice in chosen:
        if choice not in known:
            raise ValueError(f"check_grads: {name} may hold {known}, got {choice!r}")
    return tuple(choice for choice in known if choice in chosen)


def _non_negative(name: str, value: Any) -> float:
    if value is None:
        return 0.0
    if isinstance(value, str) or not hasattr(value, "__float__") or np.ndim(value):
        raise TypeError(f"check_grads: {name} must be a number, got {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"check_grads: {name} must be finite and not negative, got {value}")
    return float(value)


def _tolerance(name: str, given: Tolerance, dtypes: Iterable[np.dtype]) -> float:
    """One number from a number or, as JAX allows, from a dictionary keyed by dtype."""
    if not isinstance(given, Mapping):
        return _non_negative(name, given)
    by_dtype = {np.dtype(key): _non_negative(name, value) for key, value in given.items()}
    return max(by_dtype.get(dtype, 0.0) for dtype in dtypes)
