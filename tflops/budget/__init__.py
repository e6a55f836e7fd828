"""Budgets: limits on what a model may cost, and the check against them."""
