"""What does each kernel hold, besides its input and output tensors?

`xnnpack.py` answers that for a delegated operator, and `builtin.py` for any other.
"""
