"""Where two outcomes of a call differ, and who is right."""

import jax.numpy as jnp
import numpy as np
from parity_outcome import as_list, cotangents, is_float

# Their gradients are differences of terms near 1, whose rounding stays when the terms cancel.
_CANCELLING = ("cross_entropy", "segment_softmax")


def _wide(array):
    array = np.asarray(array)
    return array.astype(complex if array.dtype.kind == "c" else float) if is_float(array) else array


def _close(found, expected, allowance, least_scale=0):
    """Whether two arrays agree, floats to within `allowance` of the largest entry."""
    found, expected = _wide(found), _wide(expected)
    if found.shape != expected.shape:
        return False
    if not is_float(found):
        return np.array_equal(found, expected)
    scale = abs(expected[np.isfinite(expected)]).max(initial=least_scale)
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


def _gradient_close(op, found, expected, slack=1, floor=0.0):
    epsilons = slack * max(op.tolerance, 4)  # the gradient of an exact op is still a rounded sum
    return _close(found, expected, floor + epsilons * _eps(found), int(op.name in _CANCELLING))


def differing_gradients(op, ours, theirs):
    """Which float operands, by their numbers, get different gradients."""
    if len(ours.gradients) != len(theirs.gradients):
        return set(range(len(ours.gradients)))
    return {
        number
        for number, (one, other) in enumerate(zip(ours.gradients, theirs.gradients, strict=True))
        if one.dtype != other.dtype or not _gradient_close(op, one, other, slack=2)
    }


def differing_aspects(op, ours, theirs):
    """Either library may be off by the op's tolerance, so the two may be twice that apart."""
    if "is not registered" in theirs.error or "must be float32 or float64" in theirs.error:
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
    if differing_gradients(op, ours, theirs):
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
    except (IndexError, ValueError, OverflowError):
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
    pairs = zip(outcome.gradients, expected, strict=True)
    return all(_gradient_close(case.op, *pair, floor=1e-7) for pair in pairs)
