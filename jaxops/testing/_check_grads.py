"""The entry point: validate the call, then check each order in turn."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from jaxops.testing._judge import Judge
from jaxops.testing._options import (
    MAX_ORDER,
    MODE_NAMES,
    TRANSFORMS,
    Options,
    Tolerance,
    choices,
    integer,
    non_negative,
    tolerance,
)
from jaxops.testing._problem import Problem, derivative_of, flatten
from jaxops.testing._procedure import Procedure
from jaxops.testing._report import GradientError, GradientReport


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
        args: its arguments. Leaves that are not floating-point are held constant.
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
    modes = choices("modes", modes, MODE_NAMES)
    if not modes:
        raise ValueError(f"check_grads: modes is empty; choose from {tuple(MODE_NAMES)}")
    transforms = choices("transforms", transforms, TRANSFORMS)
    first_step, seed = non_negative("eps", eps) or None, integer("seed", seed, 0)
    problem = flatten(f, args, argnums)
    dtypes = [slot.dtype for slot in problem.inputs + problem.outputs]
    absolute, relative = tolerance("atol", atol, dtypes), tolerance("rtol", rtol, dtypes)
    options = Options(modes, transforms, absolute, relative, first_step, seed)
    report = GradientReport(str(getattr(f, "__name__", type(f).__name__)))
    try:
        problems = [problem]
        for current in range(1, order + 1):
            if current > 1:
                problems = [_derivative(p, mode, options) for p in problems for mode in modes]
            # Overflow and NaN are findings here, and are looked for explicitly.
            with np.errstate(all="ignore"):
                for problem in problems:
                    Procedure(Judge(problem, options, report)).run()
    except GradientError as error:
        report.failure, error.report = str(error), report
        raise error.with_traceback(None) from error.__cause__
    return report


def _derivative(problem: Problem, mode: str, options: Options) -> Problem:
    return derivative_of(problem, mode, options.rng(problem.subject + mode))
