"""Array functions with no derivatives. `select` chooses among their implementations."""
