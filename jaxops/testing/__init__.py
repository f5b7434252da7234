"""Checks for derivative rules, one's own or anyone else's."""

from jaxops.testing._check_grads import check_grads
from jaxops.testing._conformance import check_op
from jaxops.testing._op_report import OpReport
from jaxops.testing._report import Comparison, GradientError, GradientReport

__all__ = ["Comparison", "GradientError", "GradientReport", "OpReport", "check_grads", "check_op"]
