"""Results to text: tables, JSON, CSV, Markdown and HTML. Nothing here changes a figure."""
