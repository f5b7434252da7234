"""Which calls may differ from Paddle, and in what. docs/paddle-differences.md says why."""

from jaxops import registry
from parity_differences import indexing, linalg, losses, numeric, order, scans, segments, subscripts
from parity_differences.record import Difference

# Paddle has a kernel for every dtype that the suite can give these.
_COMPLETE = (
    "bitwise_and bitwise_not bitwise_or bitwise_xor expand get_value index_fill index_put "
    "masked_fill masked_select set_value slice_scatter"
)
_MORE_DTYPES = Difference(
    "more dtypes",
    " ".join(name for name in registry.OPS if name not in _COMPLETE.split()),
    "kernel",
    lambda c: c.dtype.name not in ("float32", "float64"),
)
_FAMILIES = (indexing, subscripts, segments, losses, order, scans, numeric, linalg)
DIFFERENCES = (_MORE_DTYPES, *(d for family in _FAMILIES for d in family.DIFFERENCES))
