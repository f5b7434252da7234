"""Turns workloads into the cases of one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxops import registry
from jaxops.bench.steps import STEPS
from jaxops.registry.draw import Draw
from jaxops.registry.indexing import get_value, lookups, masks, updates
from jaxops.registry.record import Workload

VMAP_BATCH = 4
# Every process holds the operands and their gradients, so larger cases are left out.
MAX_OPERAND_BYTES = 2**29


@dataclass(frozen=True)
class Variant:
    """One way to size and call a workload."""

    scale: float = 1
    dtype: str = "float32"
    call: str = "jit"


VARIANTS = {
    "standard": Variant(),
    "small": Variant(scale=0.01),
    "large": Variant(scale=10),
    "bfloat16": Variant(dtype="bfloat16"),
    "float64": Variant(dtype="float64"),
    "vmap": Variant(scale=1 / VMAP_BATCH, call="vmap"),
    "eager": Variant(call="eager"),
    "eager-small": Variant(scale=0.01, call="eager"),
}

_HEADLINE = ("take_along_axis", "set_value", "slice_scatter", "repeat_interleave")
_SCATTER = ("index_select", "index_add", "index_put", "put_along_axis")
_ALL = (*registry.OPS, *STEPS)


def _names(*modules: Any) -> list[str]:
    return [op.name for module in modules for op in module.OPS]


# Each family's title and members. A name belongs to the first family that has it.
FAMILIES: dict[str, tuple[str, Sequence[str]]] = {
    "headline": (", ".join(_HEADLINE), _HEADLINE),
    "scatter": (", ".join(_SCATTER), _SCATTER),
    "indexing": ("gather, scatter, masks, embedding", _names(get_value, lookups, masks, updates)),
    "segments": ("segments, bincount", _names(registry.segments)),
    "losses": ("cross_entropy", _names(registry.cross_entropy)),
    "order": ("sorting, selection, search", _names(registry.order)),
    "scans": ("scans, logsumexp, prod", _names(registry.scans)),
    "linalg": ("linear algebra", _names(registry.linalg)),
    "steps": ("whole steps", tuple(STEPS)),
    "elementwise": ("elementwise, reductions, creation, layout", _ALL),
}


def family_of(name: str) -> str:
    return next(family for family, (_, members) in FAMILIES.items() if name in members)


def workloads_of(name: str) -> Sequence[Workload]:
    return [STEPS[name]] if name in STEPS else registry.find(name).workloads


def canonical_names(names: Sequence[str]) -> list[str]:
    """The ops and steps that were asked for, by name or by family; all of them if none was."""
    own = [*FAMILIES, *STEPS]
    try:
        asked = [name if name in own else registry.find(name).name for name in names]
    except ValueError as error:
        raise ValueError(f"{error}. The families and whole steps are: {', '.join(own)}") from None
    found = (name for key in asked for name in _ALL if key in (name, family_of(name)))
    return list(dict.fromkeys(found if names else _ALL))


@dataclass(frozen=True)
class Case:
    """A workload at given sizes. It holds only names and numbers, so it can go to a process."""

    name: str
    number: int
    variant: str
    sizes: tuple[int, ...]
    seed: int

    @property
    def workload(self) -> Workload:
        return workloads_of(self.name)[self.number]

    @property
    def call(self) -> str:
        return VARIANTS[self.variant].call

    @property
    def needs_x64(self) -> bool:
        return VARIANTS[self.variant].dtype == "float64"

    def operands(self) -> list[np.ndarray]:
        draw = Draw(VARIANTS[self.variant].dtype, self.seed)
        if self.call != "vmap":
            return list(self.workload.operands(draw, *self.sizes))
        rows = [self.workload.operands(draw, *self.sizes) for _ in range(VMAP_BATCH)]
        return [np.stack(row) for row in zip(*rows, strict=True)]

    def result_types(self, operands: Sequence[np.ndarray]) -> list[Any]:
        function = jax.vmap(self.workload.jaxops) if self.call == "vmap" else self.workload.jaxops
        with jax.enable_x64(self.needs_x64):
            return jax.tree.leaves(jax.eval_shape(function, *operands))


def cases(names: Sequence[str], variants: Sequence[str], seed: int) -> Iterator[Case]:
    for variant in variants:
        scale = VARIANTS[variant].scale
        for name in names:
            for number, workload in enumerate(workloads_of(name)):
                first, *rest = _drawn(workload.sizes, seed, f"{name}{number}")
                case = Case(name, number, variant, (max(round(first * scale), 1), *rest), seed)
                unscaled = workload.operands(Draw(), first, *rest) if scale > 1 else ()
                if scale * sum(x.nbytes for x in unscaled) <= MAX_OPERAND_BYTES:
                    yield case


def _drawn(sizes: Sequence[int], seed: int, salt: str) -> list[int]:
    """Seed 0 keeps the sizes. Any other moves each size of 32 or more by up to a third."""
    rng = np.random.default_rng([seed, *salt.encode()])
    return [round(n * rng.uniform(2 / 3, 4 / 3)) if seed and n >= 32 else n for n in sizes]


def is_float(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jnp.inexact)
