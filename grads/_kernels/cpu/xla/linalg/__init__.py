"""Linear algebra tuned for XLA's CPU back end."""
