"""The loops on lanes against the reference, on random batches and sizes."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linalg_cases import LONGEST_SIDE, assert_close, normal, precision, slow
from support import on_cpu, quickly_compiled

from jaxops import implementation, linalg

pytestmark = [on_cpu, quickly_compiled]

# Rows of 8 and 16 entries are padded in scratch; the others cut tiles in every way.
sides = st.sampled_from([1, 2, 3, 7, 8, 15, 16, 17, 32, LONGEST_SIDE])


def everything(square, definite, other):
    u, s, vh = linalg.svd(other)
    w, v = linalg.eigh(definite)
    exponential = partial(jax.jvp, linalg.matrix_exp, (square,), (square.mT,))
    return [
        linalg.solve(square, other),
        linalg.inv(square),
        linalg.slogdet(square)[0][:, None, None],
        linalg.cholesky(definite),
        linalg.triangular_solve(definite, other, transpose=True),
        *linalg.qr(other + jax.numpy.eye(*other.shape[1:])[None]),
        *exponential(),
        (u * s[:, None]) @ vh,
        (v / w[:, None]) @ v.mT.conj(),
        linalg.polar(other).P,
    ]


@pytest.mark.parametrize("dtype", ["float32", slow("complex128")])
@settings(max_examples=max(settings.default.max_examples // 4, 1))
@given(count=st.sampled_from([1, 15, 17, 40]), m=sides, n=sides, seed=st.integers(0, 2**16))
def test_the_loops_agree_with_the_reference(dtype, count, m, n, seed):
    noise, other = (
        normal(count, m, k, dtype=dtype, seed=seed + k) / (4 * max(m, n) ** 0.5) for k in (m, n)
    )
    square = (noise + np.eye(m)[::-1]).astype(dtype)
    operands = square, square @ square.mT.conj(), other
    with precision(dtype):
        with implementation("compiled"):
            found = jax.device_get(jax.jit(everything)(*operands))
        with implementation("reference"):
            expected = jax.device_get(jax.jit(everything)(*operands))
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, 200 * np.finfo(dtype).eps)
