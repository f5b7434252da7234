scatter = scatter_nd = scatter_nd_add = index_fill = None
