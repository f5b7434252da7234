"""The check of integers that no other loop reads."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.frame import BAD_INDEX, DONE, PLAN, buffer, plan_of, share


def build(dtype: str) -> Any:
    unsigned = np.dtype(dtype).type

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, values = plan_of(frame, PLAN, plans.RANGE), buffer(frame, 0, unsigned)
        low, furthest = unsigned(plan.low), unsigned(0)
        for k in range(*share(values.size, piece, pieces)):
            furthest = max(furthest, unsigned(values[k] - low))
        return BAD_INDEX if plan.is_empty or furthest > unsigned(plan.reach) else DONE

    return loop
