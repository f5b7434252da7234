"""Half precision, which Numba lacks on CPU, long sums, and the ways to apply an update."""

from typing import Any, NamedTuple

import numpy as np

from grads._kernels.cpu.compiled.loops.memory import inlined


@inlined
def _float_from_bits(bits: int) -> Any:
    return np.uint32(bits).view(np.float32)


@inlined
def _bits_of(x: Any) -> Any:
    return np.float32(x).view(np.uint32)


@inlined
def _from_bfloat16(bits: Any) -> Any:
    return _float_from_bits(bits << 16)


@inlined
def _to_bfloat16(x: Any) -> Any:
    bits = _bits_of(x)
    nearest_even = np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.uint16(nearest_even if x == x else 0x7FC0)


@inlined
def _from_float16(bits: Any) -> Any:
    size = np.int32(bits & 0x7FFF)
    # A subnormal number goes through an integer, as XLA's threads flush float32's to zero.
    subnormal = _bits_of(np.float32(size) * np.float32(2.0**-24))
    normal = np.uint32((size << 13) + ((224 if size >= 0x7C00 else 112) << 23))
    return _float_from_bits((subnormal if size < 0x400 else normal) | (bits & 0x8000) << 16)


@inlined
def _to_float16(x: Any) -> Any:
    size = np.int32(_bits_of(x) & 0x7FFFFFFF)
    # Adding 1/2 lines a subnormal result up with the last bits, and rounds it.
    subnormal = np.int32(_bits_of(abs(x) + np.float32(0.5)) - (126 << 23))
    rounded = np.int32(size - (112 << 23) + 0xFFF + (size >> 13 & 1) >> 13)
    normal = rounded if rounded < 0x7C00 else np.int32(0x7C00)
    bits = 0x7E00 if x != x else subnormal if size < 113 << 23 else normal
    return np.uint16(bits | _bits_of(x) >> 16 & 0x8000)


@inlined
def _unchanged(x: Any) -> Any:
    return x


@inlined
def _compensated_add(pair: Any, update: Any) -> Any:
    """Knuth's two-sum. A pair is a complex number: the rounded sum, and what rounding has lost."""
    total = pair.real + update.real
    taken = total - pair.real
    return complex(total, pair.imag + ((pair.real - (total - taken)) + (update.real - taken)))


@inlined
def _from_pair(pair: Any) -> Any:
    return pair.real + pair.imag if np.isfinite(pair.imag) else pair.real


class Format(NamedTuple):
    """How a dtype lies in memory, and what it is computed in."""

    stored: Any
    working: Any
    widen: Any = _unchanged
    narrow: Any = _unchanged

    @staticmethod
    def of(dtype: str) -> "Format":
        if dtype == "bfloat16":
            return Format(np.uint16, np.float32, _from_bfloat16, _to_bfloat16)
        if dtype == "float16":
            return Format(np.uint16, np.float32, _from_float16, _to_float16)
        if dtype == "long_float32":  # for sums that must not drift
            return Format(np.float32, np.float64)
        if dtype == "long_float64":
            return Format(np.float64, np.complex128, narrow=_from_pair)
        return Format(np.dtype(dtype).type, np.dtype(dtype).type)


COMBINERS = {
    "assign": inlined(lambda element, update: update),
    "add": inlined(lambda element, update: element + update),
    "compensated_add": _compensated_add,
    "mul": inlined(lambda element, update: element * update),
    "max": inlined(lambda old, new: new if (new > old) | (new != new) else old),
    "min": inlined(lambda old, new: new if (new < old) | (new != new) else old),
}
