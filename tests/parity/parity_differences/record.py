"""One deliberate difference, and predicates that several families use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from parity_cases import Case


@dataclass(frozen=True)
class Difference:
    name: str
    ops: str  # separated by spaces; it must occur in each
    aspects: str  # of those that `differing_aspects` gives
    applies: Callable[[Case], bool]
    # Aspects in which mathematics has no answer, so the reference cannot be asked.
    undefined: str = ""
    # Float operands, by their numbers, whose gradients must agree all the same.
    spares: tuple[int, ...] = ()

    def explains(self, case, aspects, gradients):
        """Which of `aspects` may differ in `case`, where the operands' `gradients` do."""
        listed = aspects & set(self.aspects.split())
        if gradients.intersection(self.spares):
            listed.discard("gradient")
        return (
            listed if listed and case.op.name in self.ops.split() and self.applies(case) else set()
        )


def is_complex(case):
    return case.dtype.kind == "c"


def is_rounded_by_float32(number):
    return float(np.float32(number)) != number


def overflows_float32(number):
    return abs(number).max() > np.finfo("float32").max
