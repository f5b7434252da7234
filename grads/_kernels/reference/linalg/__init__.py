"""Linear algebra in plain jax.numpy and lax."""
