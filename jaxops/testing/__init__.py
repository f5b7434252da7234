"""Checks for derivative rules, one's own or anyone else's."""

from jaxops.testing._check_grads import check_grads
from jaxops.testing._report import Comparison, GradientError, GradientReport

__all__ = ["Comparison", "GradientError", "GradientReport", "check_grads"]
