"""Tokenizers. They have no MACs, and the text decides both their work and their outputs."""

from tflops.base.graph import UNRANKED, Shape
from tflops.ops.node import Node
from tflops.ops.rule import per_input
from tflops.ops.selection import estimate
from tflops.ops.shapes import same
from tflops.ops.symbolic import Undetermined, surely, unknown


def decided_by_the_text(node: Node) -> list[Shape]:
    """Return the declared output shapes, with each size of 1 as unknown.

    Files with these operators are too old to mark open sizes, so a stored 1 may be any size.
    """
    if any(output.shape == UNRANKED for output in node.outputs):
        raise Undetermined
    return [tuple(size if size > 1 else unknown() for size in each.shape) for each in node.outputs]


def padded_shape(node: Node) -> Shape:
    """Return the shape that input 0 states.

    A size of -1 stands for that of the longest row, and a scalar for any shape.
    """
    if not node.shape(0) or len(sizes := node.indices(0)) < len(node.output.shape):
        raise Undetermined
    return tuple(size if surely(size >= 0) else unknown() for size in sizes)


TOKENIZER = estimate("in", decided_by_the_text, per_input(1))._replace(pure=False)

RULES = {
    "FlexStringToHashBucketFast": estimate("in", same, per_input(1)),
    "NGramHash": TOKENIZER,
    "TFSentencepieceTokenizeOp": TOKENIZER,
    "RaggedTensorToTensor": estimate("in", padded_shape, per_input(1, position=1)),
}
