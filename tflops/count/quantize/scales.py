"""Work out which tensors share a scale in an int8 export, and so where one must be requantized.

A CONCATENATION needs one scale for all of its inputs. The converter takes the scale of its output
and hands it backward, also through operators such as RESHAPE that keep a scale. For example, in

    a -> RESHAPE -> b,   c -> LOGISTIC -> d,   CONCATENATION(b, d) -> e

`a` and `b` simply get the scale of `e`. But LOGISTIC always writes with a scale of 1/256, so a
QUANTIZE must convert `d`. The same holds for any operator with several inputs and one scale.
"""

from typing import NamedTuple

from tflops.count.quantize.editor import GraphEditor, Use
from tflops.count.quantize.operators import FIXED_OUTPUT, HAVE_INT8_KERNELS, SAME_SCALE


class SharedScales(NamedTuple):
    float_operators: set[int]  # those that stay in float
    # For each tensor whose scale was handed backward, the output that the scale comes from.
    taken_from: dict[int, int]
    requantized: dict[Use, int]  # inputs that need another such scale than their tensor has


def shared_scales(editor: GraphEditor) -> SharedScales:
    ops = editor.graph.ops
    in_float = {at for at, op in enumerate(ops) if op.type not in HAVE_INT8_KERNELS}
    found = SharedScales(in_float, {}, {})
    without_scale: list[int] = []
    for at, op in reversed(list(enumerate(ops))):
        inputs = [(Use(at, p), i) for p, i in enumerate(op.inputs) if editor.is_float(i)]
        results = list(filter(editor.is_float, op.outputs))
        if op.type not in SAME_SCALE or not results:
            continue
        source = next((found.taken_from[i] for i in results if i in found.taken_from), None)
        if source is None and len(inputs) > 1:
            source = found.taken_from[results[0]] = results[0]
        if source is None:
            continue  # it takes the scale of its input
        for use, i in inputs:
            writer = ops[editor.producer[i]].type if i in editor.producer else None
            if writer and writer not in HAVE_INT8_KERNELS:
                without_scale.append(i)
            elif writer in FIXED_OUTPUT or found.taken_from.setdefault(i, source) != source:
                found.requantized[use] = source
    # The converter cannot hand a scale to a float operator. That operator's result then has none at
    # all, so all of its readers stay in float, and so do readers that would inherit from those.
    while without_scale:
        for use in editor.uses[without_scale.pop()]:
            op = ops[use.operator]
            if op.type in SAME_SCALE and use.operator not in in_float:
                floats = filter(editor.is_float, op.outputs)
                without_scale += [i for i in floats if i not in found.taken_from]
            in_float.add(use.operator)
    return found
