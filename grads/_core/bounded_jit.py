"""`jax.jit` with a limit on the compiled code that is kept."""

from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax

from grads._core.jax_traits import INLINE_WHILE_TRACING

# A program holds about 1 MB and 18 memory mappings, and Linux ends a process at 65,530 mappings.
# An eager loop whose shapes depend on data would get there.
MAX_PROGRAMS = 512
_programs: Counter[Any] = Counter()


def bounded_jit(*static: int, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit` with these static arguments.

    When all such functions hold too many programs, the one that holds most forgets its own.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def counted(*args: Any) -> Any:  # runs only while a new program is traced
            if _programs.total() >= MAX_PROGRAMS:
                ((largest, _),) = _programs.most_common(1)
                largest.clear_cache()
                _programs.pop(largest, None)
            _programs[compiled] += 1
            return function(*args)

        compiled = jax.jit(counted, static_argnums=static, inline=inline and INLINE_WHILE_TRACING)
        return compiled

    return decorate
