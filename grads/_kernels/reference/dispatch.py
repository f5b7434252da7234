"""How a kernel that is made of others calls them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from grads._core.kernel import Target


class Dispatch(NamedTuple):
    """Lets a kernel run another, named as in the table, by whichever implementation is chosen."""

    select: Callable[..., Any]
    target: Target

    def __call__(self, kernel: str, *call: Any) -> Any:
        return self.select(kernel, self.target, *call)

    def matmul(self, *factors: Array) -> Array:
        return self("matmul", (False,) * len(factors), *factors)
