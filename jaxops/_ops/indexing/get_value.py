get_value = None
