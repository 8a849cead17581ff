"""`sweep check`: named cases, held against their expectations."""
