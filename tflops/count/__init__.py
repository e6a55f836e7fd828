"""A graph to a count: choose the sizes, walk the operators, and apply their formulas."""
