"""Budgets: limits on what a model may cost, and the commands that work with them.

A check goes through these steps:

1. `config.py` reads the budget file, and `keywords.py` turns each entry into a `Budget`.
2. `coverage.py` finds the models that each budget covers.
3. `one_model.py` checks each model against its limits and against its previous version.
4. `checking.py` collects the results, and adds the checks that concern several models together.
"""
