"""The records that tflops returns, and the tables that describe them.

`report.py`, `row.py` and `scan_row.py` hold the records. `figures.py`, `notes.py` and `settings.py`
are tables, with a row for each figure, note and counting option. Nothing here counts or prints.
"""
