"""Linear algebra on sixteen small matrices at a time, one in each lane of a vector."""
