cross_entropy = None
