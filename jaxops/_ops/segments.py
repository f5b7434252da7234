segment_sum = segment_mean = segment_max = segment_min = segment_softmax = bincount = None
