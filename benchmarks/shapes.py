"""Infer static models from their inputs alone: `python benchmarks/shapes.py FOLDER...`.

Every other stored shape is erased first. Prints the share of tensors that come out as stored.
"""

import sys
from collections import Counter
from pathlib import Path

from tflops.base.graph import is_known
from tflops.count.counter import ModelCounter
from tflops.results.settings import Settings
from tflops.sources.search import each_model


def erased(graph):
    made = {tensor for op in graph.ops for tensor in op.outputs}
    tensors = (
        t._replace(shape=(), declared=None) if i in made else t for i, t in enumerate(graph.tensors)
    )
    return graph._replace(tensors=tuple(tensors))


def outcomes(model):
    """For each tensor that an operator makes: its type if this is where a mismatch starts."""
    blind = model._replace(subgraphs=tuple(map(erased, model.subgraphs)))
    for run in ModelCounter("", blind, Settings()).count(model.signatures[0]).run.with_callees():
        stored = model.subgraphs[run.index].tensors
        wrong = {i for i, t in enumerate(stored) if t.declared and t.shape != run.operands[i].shape}
        for op in run.graph.ops:
            cause = op.type if wrong.isdisjoint(op.inputs) else "after a mismatch"
            yield from (cause if tensor in wrong else None for tensor in op.outputs)


def main(folders):
    tally, models = Counter(), 0
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*.tflite*")):
        for model in (member.read() for member in each_model(path)):
            if all(is_known(t.declared or ()) for graph in model.subgraphs for t in graph.tensors):
                tally.update(outcomes(model))
                models += 1
    matches, total = tally[None], tally.total()
    print(f"{models} static models: {matches:,} of {total:,} tensors match ({matches / total:.2%})")
    for cause, count in tally.most_common():
        if cause:
            print(f"  {count:,} {cause}")


if __name__ == "__main__":
    main(sys.argv[1:])
