"""To be written."""

median = None
quantile = None
