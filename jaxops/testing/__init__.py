"""Checks for derivative rules and ops, one's own or anyone else's."""

from jaxops.registry.own import Op
from jaxops.registry.record import Call
from jaxops.testing._check_op import OpCase, check_op, op_cases
from jaxops.testing._gradcheck import Comparison, GradientError, GradientReport, check_grads
from jaxops.testing._op_report import OpReport

__all__ = [
    "Call",
    "Comparison",
    "GradientError",
    "GradientReport",
    "Op",
    "OpCase",
    "OpReport",
    "check_grads",
    "check_op",
    "op_cases",
]
