masked_fill = masked_select = masked_scatter = nonzero = None
