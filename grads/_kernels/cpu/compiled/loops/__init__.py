"""The code that Numba compiles. Each loop does one piece of a call, on whichever thread."""
