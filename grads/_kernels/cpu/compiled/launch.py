"""A compiled loop as a call in a JAX program."""

import math
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.check import Check
from grads._core.kernel import vary_together
from grads._kernels.cpu.compiled import abi, plans

# Less work than this many bytes is done before another thread has woken up.
PIECE_BYTES = 2**17


@cache
def is_available() -> bool:
    """Whether the installed jaxlib can call the loops. If not, say so, once."""
    version = abi.installed_version()
    problem = f"version {version} of XLA's foreign function interface is unknown"
    if version[:1] == (abi.MAJOR,) and version[1:] >= (abi.MINOR,):
        from grads._kernels.cpu.compiled import bridge  # Numba takes a while to import

        try:
            jax.devices("cpu")  # until then, JAX only queues a handler
            bridge.announce("jaxops")
            return True
        except jax.errors.JaxRuntimeError as error:
            problem = f"XLA refuses its kernels ({error})"
    warnings.warn(f"jaxops runs on plain jax.numpy, which is slower: {problem}", stacklevel=1)
    return False


def carrier(dtype: np.dtype) -> str:
    """The dtype that moves the bytes of `dtype`."""
    return "complex128" if dtype.itemsize == 16 else f"uint{8 * dtype.itemsize}"


def is_addressable(dtype: np.dtype) -> bool:
    """XLA packs two int4 into a byte."""
    return dtype.name not in ("int4", "uint4")


def as_words(index: Array) -> Array:
    """Loops read integers of 32 and 64 bits."""
    return index if index.dtype.itemsize >= 4 else index.astype("int32")


def launch(
    loop: Sequence[str],
    plan: np.ndarray,
    operands: Sequence[Array],
    results: Sequence[tuple[tuple[int, ...], Any]],
    *,
    work: int,
    in_place: int | None = None,
    check: Check | None = None,
    pinned: bool = False,
    gives_verdict: bool = False,
) -> Sequence[Array]:
    """Call a loop that moves about `work` bytes.

    Args:
        results: The shape and dtype of each.
        in_place: The operand that the first result starts as. XLA copies it only if it must.
        check: On the first operand.
        pinned: Keeps XLA from dropping the call.
        gives_verdict: Makes the first result whether the check failed.
    """
    from grads._kernels.cpu.compiled import bridge

    name, number = bridge.load(*loop)
    fields = {"most_pieces": max(work // PIECE_BYTES, 1)}
    if in_place is None:
        fields["fresh_bytes"] = math.prod(results[0][0]) * np.dtype(results[0][1]).itemsize
    before = after = ""
    if check:
        before, place, after = f"{check.error.__name__}: {check.message}".partition("{value}")
        dtype = operands[0].dtype
        low, high = held_bounds(check, dtype)
        fields |= {"raises": check.raises, "logs": check.alone, "low": low, "high": high}
        fields |= {"is_unsigned": dtype.kind == "u", "index_bytes": dtype.itemsize}
        fields["shows_value"] = bool(place)
    call = jax.ffi.ffi_call(
        name,
        [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype in results],
        input_output_aliases={} if in_place is None else {in_place: 0},
        has_side_effect=pinned,
    )
    settings = plans.encode(plans.LAUNCH, kernel=number, gives_verdict=gives_verdict, **fields)
    operands = vary_together(*operands)
    outputs = call(*operands, after_value=after, before_value=before, launch=settings, plan=plan)
    return vary_together(operands[0], *outputs)[1:]


def held_bounds(check: Check, dtype: np.dtype) -> tuple[int, int]:
    """The bounds of a check, brought inside `dtype`, as the bits of int64."""
    limits = jnp.iinfo(dtype)
    low, high = (min(max(bound, limits.min), limits.max) for bound in (check.low, check.high))
    return as_bits(low), as_bits(high)


def as_bits(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
