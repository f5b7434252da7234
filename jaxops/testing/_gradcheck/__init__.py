"""A gradient checker for any JAX function. It imports nothing else of jaxops.

`api` validates the `options`, and `flat_function` recasts f and its derivatives as functions of
lists of arrays, with `infinities` held fixed. For each, `first_order` tests the `preconditions` and
runs probes (tangents and cotangents) through `autodiff`. `against_differences` compares the results
with `finite_differences` of the `reference`, f at its widest precision, whose `noise` is measured;
`consistency` compares them across dtypes, modes, jit and vmap, and `linearity` across sizes of
seed. They add `tolerances` for rounding, and fill the `report` through the `context`; `diagnosis`
explains a mismatch. Below all this, `staging` and `jaxprs` run f in a chosen precision, and
`coordinates` makes arrays real vectors.
"""

from .api import check_grads
from .report import Comparison, GradientError, GradientReport

__all__ = ["Comparison", "GradientError", "GradientReport", "check_grads"]
