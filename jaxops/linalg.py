"""Linear algebra on batches of real or complex matrices."""

from jaxops._ops.linalg.spectral import cond, pinv, svd, svdvals
from jaxops._ops.linalg.square import det, inv, slogdet, solve

__all__ = ["cond", "det", "inv", "pinv", "slogdet", "solve", "svd", "svdvals"]
