"""jax.numpy in the forms that XLA's CPU back end vectorises and fuses."""
