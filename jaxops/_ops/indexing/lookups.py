gather = gather_nd = index_sample = embedding = one_hot = None
