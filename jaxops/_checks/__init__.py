"""Checks of arguments and of run-time values, and how an op is called."""
