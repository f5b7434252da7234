"""The calls that are compared."""

import inspect
import itertools
from dataclasses import dataclass

import numpy as np
from parity_edges import EDGES
from parity_outcome import is_float

from jaxops import linalg
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, Op

# Paddle has CPU kernels for these in most ops, so they take most of the calls.
COMMON_DTYPES = ("float32", "float64", "int32", "int64")
COMMON_CALLS = 32
# No Paddle tensor can be made from these; it reads uint16 as bfloat16.
FOREIGN_DTYPES = ("uint16", "uint32", "uint64")
# Where the first argument is an index.
_DATA = {"bincount": "weights", "embedding": "weight", "scatter_nd": "updates"}


@dataclass(frozen=True)
class Case:
    op: Op
    call: Call
    seed: int  # of the cotangent too
    is_random: bool = True

    def __getitem__(self, parameter):
        """An argument by its name."""
        bound = inspect.signature(self.op.function).bind(*self.call.args, **self.call.kwargs)
        bound.apply_defaults()
        return bound.arguments[parameter]

    def __repr__(self):
        return f"{self.op.name}{self.call}, seed {self.seed}"

    @property
    def dtype(self):
        """The dtype of the data."""
        name = self.op.name
        if name in ("arange", "linspace"):
            return np.dtype(self["dtype"] or "float32")
        data = self[_DATA[name]] if name in _DATA else None
        return (self.call.args[0] if data is None else data).dtype

    @property
    def has_gradients(self):
        return self.op.differentiable and any(map(is_float, self.call.operands))

    def operands_with(self, floats):
        """The operands, with `floats` in place of the float ones."""
        given = iter(floats)
        return [next(given) if is_float(x) else x for x in self.call.operands]


def _drawn(op, dtypes, first_seed):
    for seed, dtype in enumerate(dtypes, first_seed):
        yield from (Case(op, call, seed) for call in op.samples(Draw(dtype, seed)))


def cases(op):
    """One draw of the samples in each dtype, more in the common ones, then the edge cases."""
    common = [dtype for dtype in COMMON_DTYPES if dtype in op.dtypes]
    if op.name in (
        *linalg.__all__,
        "embedding",
        "normalize",
    ):  # Paddle has no integer kernels for these
        common = [dtype for dtype in common if dtype.startswith("float")]
    yield from _drawn(op, [dtype for dtype in op.dtypes if dtype not in FOREIGN_DTYPES], 0)
    yield from itertools.islice(_drawn(op, itertools.cycle(common), len(op.dtypes)), COMMON_CALLS)
    for seed, call in enumerate(EDGES.get(op.name, ())):
        yield Case(op, call, seed, is_random=False)
