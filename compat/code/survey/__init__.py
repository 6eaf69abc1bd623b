"""Making the table of names, `compat/releases/names.json`, from the source of each stack's Ray."""
