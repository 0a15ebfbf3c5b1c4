"""`scope` and `hide`: the model's SQL sees only the rows and columns that are permitted to the caller."""
