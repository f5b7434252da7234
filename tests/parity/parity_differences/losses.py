"""cross_entropy."""

import numpy as np

from parity_differences.record import Difference, is_rounded_by_float32


def _ignores_rows(case):
    return not case["soft_label"] and (case["label"] == case["ignore_index"]).any()


def _counts_ignored_rows(case):
    is_plain_mean = case["reduction"] == "mean" and case["weight"] is None
    return is_plain_mean and case["ignore_index"] < 0 and _ignores_rows(case)


def _smooths_classes(case):
    return case["label_smoothing"] > 0 and not case["soft_label"]


def _smooths_another_layout(case):
    return _smooths_classes(case) and (
        case["axis"] != -1 or case["label"].ndim == case["input"].ndim
    )


def _smooths_inexactly(case):
    share = case["label_smoothing"] / case["input"].shape[case["axis"]]
    return case.dtype == "float64" and is_rounded_by_float32(share)


def _loss(name, aspects, applies, **options):
    return Difference(name, "cross_entropy", aspects, applies, **options)


DIFFERENCES = (
    _loss("mean over ignored rows", "value gradient", _counts_ignored_rows),
    _loss("no rows", "value", lambda c: c["input"].size == 0),
    _loss("distant logits", "value", lambda c: c["input"].size and np.ptp(c["input"]) > 64),
    _loss("differentiable labels", "gradient", lambda c: c["soft_label"], spares=(0, 2)),
    _loss(
        "smoothing of ignored rows",
        "error value gradient",
        lambda c: _smooths_classes(c) and _ignores_rows(c),
    ),
    _loss("smoothing in other layouts", "error kernel", _smooths_another_layout),
    _loss(
        "shape under smoothing", "shape", lambda c: _smooths_classes(c) and c["reduction"] == "none"
    ),
    _loss("exact smoothing", "value gradient", _smooths_inexactly),
)
