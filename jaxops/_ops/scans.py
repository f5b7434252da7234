"""To be written."""

cummax = None
cummin = None
cumprod = None
cumsum = None
logcumsumexp = None
