"""Models that are written as arrays in source code. Start reading at `arrays.py`."""
