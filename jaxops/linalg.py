"""Linear algebra on batches of real or complex matrices."""

from jaxops._ops.linalg.hermitian import eigh, eigvalsh, hermitian_function
from jaxops._ops.linalg.spectral import cond, pinv, polar, svd, svdvals
from jaxops._ops.linalg.square import det, inv, matrix_exp, slogdet, solve
from jaxops._ops.linalg.triangular import cholesky, cholesky_solve, qr, triangular_solve
from jaxops._ops.norms import norm

__all__ = [
    "cholesky",
    "cholesky_solve",
    "cond",
    "det",
    "eigh",
    "eigvalsh",
    "hermitian_function",
    "inv",
    "matrix_exp",
    "norm",
    "pinv",
    "polar",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "triangular_solve",
]
