"""Scans, logsumexp and prod."""

import numpy as np

from parity_differences.record import Difference, is_complex

DIFFERENCES = (
    Difference(
        "masked rows",
        "logcumsumexp logsumexp",
        "value gradient",
        lambda c: np.isneginf(c["x"]).any(),
        undefined="gradient",
    ),
    Difference(
        "running NaN",
        "logcumsumexp",
        "value gradient",
        lambda c: np.isnan(c["x"]).any(),
        undefined="gradient",
    ),
    Difference("product at zero", "prod", "gradient", lambda c: (c["x"] == 0).any()),
    Difference("complex product", "prod", "gradient", is_complex),
)
