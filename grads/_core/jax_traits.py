"""What differs between the supported releases of JAX, mostly on CPU."""

from typing import Any

import jax

# sin, cos and rsqrt run one element at a time.
SCALAR_MATH = jax.__version_info__ < (0, 12, 1)
# Writing into a bfloat16 array converts all of it to float32 and back.
WIDENS_BFLOAT16 = jax.__version_info__ < (0, 11, 2)
# Float max and min over 4,096 elements or more go to the YNNPACK library, which skips NaN.
REDUCE_DROPS_NAN = jax.__version_info__ < (0, 12, 2)
# Batched LAPACK calls that run side by side can wait on each other for ever.
LAPACK_CAN_DEADLOCK = jax.__version_info__ < (0, 12)
# The `inline` of `jax.jit` that puts a function's equations into its caller's.
INLINE_WHILE_TRACING: Any = jax.Inline.JAX_EARLY if hasattr(jax, "Inline") else True
