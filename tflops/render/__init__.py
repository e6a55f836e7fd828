"""Turn results into text.

A module for each kind of result has a function `parts`, which returns paragraphs, tables and code.
`layout.py` writes those parts for a terminal or as Markdown, and `page/` writes them as HTML.
"""
