"""To be written."""

searchsorted = None
