"""A count to results: its figures, its rows, its notes, and the report that holds them."""
