"""Checks for derivative rules, one's own or anyone else's."""

from jaxops.testing._check_op import check_op
from jaxops.testing._gradcheck import Comparison, GradientError, GradientReport, check_grads
from jaxops.testing._op_report import OpReport

__all__ = ["Comparison", "GradientError", "GradientReport", "OpReport", "check_grads", "check_op"]
