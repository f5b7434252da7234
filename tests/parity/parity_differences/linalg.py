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
    Difference("complex vectors", "svd", "gradient", is_complex),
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
    Difference("one triangle", "pinv", "gradient", lambda c: c["hermitian"]),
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
)
