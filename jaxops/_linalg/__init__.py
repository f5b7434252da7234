"""Linear algebra: the public ops, their derivative rules, and the kernels under them."""
