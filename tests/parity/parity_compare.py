"""Where two outcomes of a call differ, and who is right."""

import jax.numpy as jnp
import numpy as np
from parity_outcome import as_list, cotangents, is_float


def _wide(array):
    array = np.asarray(array)
    return array.astype(complex if array.dtype.kind == "c" else float) if is_float(array) else array


def _close(found, expected, allowance):
    """Whether two arrays agree, floats to within `allowance` of the largest entry."""
    found, expected = _wide(found), _wide(expected)
    if found.shape != expected.shape:
        return False
    if not is_float(found):
        return np.array_equal(found, expected)
    scale = abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=0, atol=allowance * scale, equal_nan=True)


def _eps(array):
    return float(jnp.finfo(array.dtype).eps) if is_float(array) else 0.0


def _invariants(op, results):
    """Computed in double precision, so that they add no error."""
    wide = [_wide(x) for x in results]
    return as_list(op.invariants(wide if len(wide) > 1 else wide[0]))


def _values_close(op, found, expected, epsilons):
    allowance = epsilons * max(map(_eps, [*found, *expected]))
    pairs = zip(_invariants(op, found), _invariants(op, expected), strict=True)
    return all(_close(one, other, allowance) for one, other in pairs)


def _gradients_close(found, expected, epsilons, floor=0.0):
    pairs = zip(found, expected, strict=True)
    return all(_close(one, other, floor + epsilons * _eps(one)) for one, other in pairs)


def _gradient_epsilons(op):
    """The gradient of an exact op is still a rounded sum."""
    return max(op.tolerance, 4)


def differing_aspects(op, ours, theirs):
    """Either library may be off by the op's tolerance, so the two may be twice that apart."""
    if "is not registered" in theirs.error:
        return {"kernel"}
    if ours.error or theirs.error:
        both_raise = ours.error and theirs.error and not theirs.died
        return set() if both_raise else {"error"}
    if [x.shape for x in ours.results] != [x.shape for x in theirs.results]:
        return {"shape"}
    aspects = set()
    if [x.dtype for x in ours.results] != [x.dtype for x in theirs.results]:
        aspects.add("dtype")
    if not _values_close(op, ours.results, theirs.results, 2 * op.tolerance):
        aspects.add("value")
    same_dtypes = [x.dtype for x in ours.gradients] == [x.dtype for x in theirs.gradients]
    if not (
        same_dtypes
        and _gradients_close(ours.gradients, theirs.gradients, 2 * _gradient_epsilons(op))
    ):
        aspects.add("gradient")
    return aspects


def _reference(case, floats):
    with np.errstate(all="ignore"):
        results = case.call.bind(case.op.reference)(*case.operands_with(floats))
    return [np.asarray(x) for x in as_list(results)]


def _wide_floats(case):
    return [_wide(x) for x in case.call.operands if is_float(x)]


def has_reference_values(case, outcome):
    """Whether the results are the NumPy reference's, or both raise."""
    try:
        expected = _reference(case, _wide_floats(case))
    except (IndexError, ValueError):
        return bool(outcome.error)
    return not outcome.error and _values_close(
        case.op, outcome.results, expected, case.op.tolerance
    )


def has_reference_gradients(case, outcome):
    """Whether the gradients are the central differences of the NumPy reference, entry by entry."""
    floats = _wide_floats(case)
    weights = cotangents(_invariants(case.op, outcome.results), case.seed)

    def loss(which, at, step):
        moved = [x.copy() for x in floats]
        moved[which][at] += step
        outputs = _invariants(case.op, _reference(case, moved))
        return sum((w * x).real.sum() for w, x in zip(weights, outputs, strict=True))

    def slope(which, at, step):
        return (loss(which, at, step) - loss(which, at, -step)) / (2 * step)

    expected = [np.zeros_like(x) for x in floats]
    for which, x in enumerate(floats):
        step = 1e-5 * (abs(x).max(initial=0) or 1)
        for at in np.ndindex(x.shape):
            expected[which][at] = slope(which, at, step)
            if x.dtype.kind == "c":
                expected[which][at] += slope(which, at, 1j * step)
    # The floor is the error of the differences themselves.
    return _gradients_close(outcome.gradients, expected, _gradient_epsilons(case.op), floor=1e-7)
