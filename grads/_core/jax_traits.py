"""Weak spots of XLA's CPU back end that only some supported releases have."""

import jax

# sin, cos and rsqrt run one element at a time.
SCALAR_MATH = jax.__version_info__ < (0, 12, 1)
# Writing into a bfloat16 array converts all of it to float32 and back.
WIDENS_BFLOAT16 = jax.__version_info__ < (0, 11, 2)
# Float max and min over 4,096 elements or more go to the YNNPACK library, which skips NaN.
REDUCE_DROPS_NAN = jax.__version_info__ < (0, 12, 2)
# Batched LAPACK calls that run side by side can wait on each other for ever.
LAPACK_CAN_DEADLOCK = jax.__version_info__ < (0, 12)
