"""The benchmark: jaxops beside jax.numpy, PyTorch and Paddle, each in its own process."""
