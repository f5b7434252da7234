"""What kernels and rules are built from: the primitive, the custom_vjp adapter, precision."""
