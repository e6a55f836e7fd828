"""Replace placeholder sizes in the way that LiteRT does when it loads a language model.

Some exports store a prime number, such as 32003, in place of the context length, the prefill length
or the batch size. The runtime replaces each multiple of that prime with the same multiple of the
real size. At a context of 4096, a size of 64006 becomes 8192.
"""

from collections.abc import Iterable
from functools import cache
from itertools import starmap
from math import isqrt
from typing import Any

from tflops.base.graph import Model, Signature, Subgraph, Tensor
from tflops.count.language.state import named_inputs
from tflops.count.walk.call_graph import reachable
from tflops.ops import RuleTable
from tflops.ops.rule import Flow

_SMALLEST_PLACEHOLDER = 11
_DEFAULT_MULTIPLE = 256
# The position of the input that contains sizes, by operator type.
_SIZE_OPERANDS = {"FILL": 0, "RESHAPE": 1, "BROADCAST_TO": 1, "RANGE": 1, "SLICE": 2}


def context_placeholder(model: Model) -> int | None:
    """Return the prime that stands for the context: the last axis of the masks, if they agree.

    Signatures with a split cache are left out, because their masks can have a prime length that is
    no placeholder.
    """
    sizes = {
        size
        for signature in model.signatures
        if str(signature.name).startswith(("prefill", "decode"))
        and 0 <= signature.subgraph < len(model.subgraphs)
        and not any("kv_slice" in name for _, name in signature.output_names)
        for size in _last_sizes(model, signature, "mask")
    }
    primes = set(filter(_is_placeholder, sizes))
    return primes.pop() if len(primes) == 1 else None


def without_placeholders(
    model: Model, rules: RuleTable, placeholder: int | None, context: int | None
) -> tuple[Model, list[str]]:
    """Return the model with real sizes, and a phrase for each placeholder that was replaced."""
    graphs = list(model.subgraphs)
    replaced: dict[str, None] = {}  # an ordered set

    def replace_in(signatures: Iterable[Signature], what: str, old: int, new: int) -> None:
        for index in reachable(model, rules, [each.subgraph for each in signatures], [Flow.INLINE]):
            graphs[index] = _replace_multiples(graphs[index], old, new)
        replaced[f"{what} of {old:,} counts as {new:,}"] = None

    signatures = [each for each in model.signatures if 0 <= each.subgraph < len(graphs)]
    if placeholder:
        context = context or _default_size(placeholder)
        replace_in(signatures, "a context", placeholder, context)
    for signature in signatures:
        tensors = model.subgraphs[signature.subgraph].tensors
        if str(signature.name).startswith("decode"):
            logits = [
                tensors[i].shape
                for i, name in signature.output_names
                if "logits" in name and i < len(tensors)
            ]
            for batch in {shape[0] for shape in logits if shape and _is_placeholder(shape[0])}:
                replace_in([signature], "a batch", batch, _default_size(batch))
        elif str(signature.name).startswith("prefill"):
            lengths = _last_sizes(model, signature, "pos") - {placeholder}
            for length in filter(_is_placeholder, lengths):
                most = context if placeholder and context else length
                replace_in(
                    [signature], "a prefill length", length, min(_default_size(length), most)
                )
    if replaced:
        model = model._replace(subgraphs=tuple(graphs))
    return model, list(replaced)


def _last_sizes(model: Model, signature: Signature, word: str) -> set[int]:
    """Return the size of the last axis of each input that has `word` in its name."""
    tensors = model.subgraphs[signature.subgraph].tensors
    inputs = named_inputs(model, signature).items()
    return {size for name, i in inputs if word in name for size in tensors[i].shape[-1:]}


def _is_placeholder(size: int) -> bool:
    """Whether a size is a prime that is large enough to be a placeholder."""
    return size >= _SMALLEST_PLACEHOLDER and all(
        size % divisor for divisor in range(2, isqrt(size) + 1)
    )


def _default_size(placeholder: int) -> int:
    """Round a placeholder down to a multiple of 256 or, if it is smaller, to a power of two."""
    if placeholder >= _DEFAULT_MULTIPLE:
        return placeholder - placeholder % _DEFAULT_MULTIPLE
    return 1 << (placeholder.bit_length() - 1)


def _replace_multiples(graph: Subgraph, old: int, new: int) -> Subgraph:
    """Return the graph with `k * new` in place of each size `k * old`, in shapes and constants."""

    @cache
    def sizes(numbers: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            n // old * new if type(n) is int and n > 0 and n % old == 0 else n for n in numbers
        )

    shape_constants = {
        op.input(_SIZE_OPERANDS[op.type]) for op in graph.ops if op.type in _SIZE_OPERANDS
    }

    def new_tensor(i: int, tensor: Tensor) -> Tensor:
        if sizes(tensor.shape) != tensor.shape:
            tensor = tensor.resized(sizes(tensor.shape))
        if i in shape_constants and tensor.constant and tensor.constant.value:
            return tensor._replace(
                constant=tensor.constant._replace(value=sizes(tensor.constant.value))
            )
        return tensor

    return graph._replace(tensors=tuple(starmap(new_tensor, enumerate(graph.tensors))))
