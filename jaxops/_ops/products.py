"""To be written."""

logsumexp = None
prod = None
