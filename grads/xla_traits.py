"""Weak spots of XLA's CPU back end that only some supported releases have."""

import jax

# rsqrt runs one element at a time.
SCALAR_RSQRT = jax.__version_info__ < (0, 12)
# Writing into a bfloat16 array converts all of it to float32 and back.
WIDENS_BFLOAT16 = jax.__version_info__ < (0, 11)
