"""To be written."""

kthvalue = None
topk = None
