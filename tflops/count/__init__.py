"""Count a model: choose the input sizes, walk the operators, and apply their formulas.

Start at `counter.ModelCounter`. It counts each signature with `signature.count`, which uses:

- `inputs` to choose the size of each input,
- `rescale` and `resize/` to rewrite a static export for other sizes,
- `walk/` to go through the operators.

`language/` sets the context length of a language model before it is counted.
"""
