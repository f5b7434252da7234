"""Each kernel in plain jax.numpy and lax: its definition, and what any device can run."""
