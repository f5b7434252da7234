"""Linear algebra."""

import numpy as np

from parity_differences.record import Difference, is_complex, overflows_float32


def _is_singular(case):
    x = case["x"]
    return (
        x.dtype.name in ("float32", "float64")
        and (np.linalg.matrix_rank(x) < min(x.shape[-2:])).any()
    )


def _has_repeated_singular_values(case):
    x = case["x"]
    return x.dtype == "float64" and (np.diff(np.linalg.svdvals(x)) == 0).any()


def _is_cut_off(case):
    return case.dtype == "float32" and case["rcond"] is None and _is_singular(case)


def _has_full_rank(case):
    return (np.linalg.matrix_rank(case["x"].astype(float)) == min(case["x"].shape[-2:])).all()


DIFFERENCES = (
    Difference(
        "constant right side",
        "solve",
        "gradient",
        lambda c: c.dtype.kind == "f" and c["y"].dtype.kind == "i",
    ),
    Difference("singular systems", "cond inv solve", "error", _is_singular, undefined="error"),
    Difference("singular determinants", "det", "gradient", _is_singular),
    Difference(
        "tiny determinants",
        "det",
        "gradient",
        lambda c: c.dtype == "float32" and 0 < abs(np.linalg.det(c["x"])).min() < 1e-8,
    ),
    Difference("singular neighbours", "slogdet", "gradient", _is_singular, undefined="gradient"),
    Difference(
        "huge determinants",
        "slogdet",
        "value",
        lambda c: c.dtype == "float32" and overflows_float32(np.linalg.det(c["x"].astype(float))),
    ),
    Difference("complex sign", "slogdet", "gradient", is_complex),
    Difference("complex vectors", "polar svd", "gradient", is_complex),
    Difference(
        "complex batches",
        "cond",
        "gradient",
        lambda c: is_complex(c) and c["x"].ndim > 2 and c["p"] in (None, 2, -2, "nuc"),
    ),
    Difference(
        "complex Frobenius norm",
        "cond",
        "dtype value gradient",
        lambda c: is_complex(c) and c["p"] == "fro",
    ),
    Difference(
        "complex pseudoinverse",
        "pinv",
        "value gradient",
        lambda c: is_complex(c) and not c["hermitian"],
    ),
    Difference(
        "one triangle",
        "cholesky cholesky_solve eigh eigvalsh pinv",
        "gradient",
        lambda c: c.op.name != "pinv" or c["hermitian"],
    ),
    Difference("repeated singular values", "pinv", "gradient", _has_repeated_singular_values),
    Difference(
        "default cutoff",
        "pinv",
        "value gradient",
        lambda c: _is_cut_off(c) and not _has_full_rank(c),
        undefined="gradient",
    ),
    Difference(
        "cutoff at full rank",
        "pinv",
        "value gradient",
        lambda c: _is_cut_off(c) and _has_full_rank(c),
        undefined="value gradient",
    ),
    Difference(
        "unit diagonal", "triangular_solve", "gradient", lambda c: c["unitriangular"], spares=(1,)
    ),
    Difference(
        "indefinite matrices",
        "cholesky",
        "error",
        lambda c: c.dtype == "float64" and np.linalg.eigvalsh(c["x"]).min() <= 0,
        undefined="error",
    ),
    Difference(
        "gradient of R",
        "qr",
        "gradient",
        lambda c: (
            c["mode"] == "r" or (c["mode"] == "complete" and c["x"].shape[-2] > c["x"].shape[-1])
        ),
    ),
    Difference("squaring", "matrix_exp", "gradient", lambda c: abs(c["x"]).sum(-2).max() > 3.9),
    Difference(
        "huge exponents",
        "matrix_exp",
        "value gradient",
        lambda c: abs(c["x"]).max() >= 1e6,
        undefined="value gradient",
    ),
    Difference(
        "batched functions",
        "hermitian_function",
        "gradient",
        lambda c: c["x"].ndim > 2 or is_complex(c),
    ),
    Difference("integer norms", "norm", "dtype value", lambda c: c.dtype.kind == "i"),
    Difference(
        "huge norms",
        "norm normalize",
        "value gradient",
        lambda c: c.dtype == "float32" and overflows_float32(c["x"].astype(float) ** 2),
    ),
    Difference(
        "padded divisor",
        "norm normalize",
        "gradient",
        lambda c: np.finfo(c.dtype).bits == 64 if c.dtype.kind in "fc" else False,
    ),
    Difference(
        "rounded order",
        "norm normalize",
        "value",
        lambda c: c["p"] == 3 and c.dtype in ("float64", "complex128"),
    ),
    Difference("least entry", "norm", "gradient", lambda c: c["p"] == -np.inf),
)
