"""Replace the prime numbers that stand for sizes, in the way that LiteRT does when it loads."""

from collections.abc import Iterable
from functools import cache
from itertools import starmap
from math import isqrt
from typing import Any

from tflops.base.graph import Model, Signature, Subgraph, Tensor
from tflops.count.language.state import named_inputs
from tflops.count.walk.calls import reachable
from tflops.ops import RuleTable
from tflops.ops.rule import Flow

_SMALLEST = 11
_STEP = 256
_SIZE_OPERANDS = {"FILL": 0, "RESHAPE": 1, "BROADCAST_TO": 1, "RANGE": 1, "SLICE": 2}


def context_placeholder(model: Model) -> int | None:
    """The prime that stands for the context: the last axis of the masks, if all agree.

    The masks of a split cache can have a prime length that is no placeholder.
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
    """The model with real sizes, and a phrase for each placeholder that was replaced."""
    graphs, replaced = list(model.subgraphs), dict[str, None]()

    def replace_in(signatures: Iterable[Signature], what: str, old: int, new: int) -> None:
        for index in reachable(model, rules, [each.subgraph for each in signatures], [Flow.INLINE]):
            graphs[index] = _replaced(graphs[index], old, new)
        replaced[f"{what} of {old:,} counts as {new:,}"] = None

    signatures = [each for each in model.signatures if 0 <= each.subgraph < len(graphs)]
    if placeholder:
        context = context or _default_for(placeholder)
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
                replace_in([signature], "a batch", batch, _default_for(batch))
        elif str(signature.name).startswith("prefill"):
            for length in filter(
                _is_placeholder, _last_sizes(model, signature, "pos") - {placeholder}
            ):
                most = context if placeholder and context else length
                replace_in([signature], "a prefill length", length, min(_default_for(length), most))
    return model._replace(subgraphs=tuple(graphs)) if replaced else model, list(replaced)


def _last_sizes(model: Model, signature: Signature, word: str) -> set[int]:
    tensors = model.subgraphs[signature.subgraph].tensors
    inputs = named_inputs(model, signature).items()
    return {size for name, i in inputs if word in name for size in tensors[i].shape[-1:]}


def _is_placeholder(size: int) -> bool:
    return size >= _SMALLEST and all(size % divisor for divisor in range(2, isqrt(size) + 1))


def _default_for(placeholder: int) -> int:
    return placeholder // _STEP * _STEP or 1 << (placeholder.bit_length() - 1)


def _replaced(graph: Subgraph, old: int, new: int) -> Subgraph:
    @cache
    def sizes(numbers: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            n // old * new if type(n) is int and n > 0 and n % old == 0 else n for n in numbers
        )

    spelling_sizes = {
        op.input(_SIZE_OPERANDS[op.type]) for op in graph.ops if op.type in _SIZE_OPERANDS
    }

    def tensor_after(i: int, tensor: Tensor) -> Tensor:
        if sizes(tensor.shape) != tensor.shape:
            tensor = tensor.resized(sizes(tensor.shape))
        if i in spelling_sizes and tensor.constant and tensor.constant.value:
            return tensor._replace(
                constant=tensor.constant._replace(value=sizes(tensor.constant.value))
            )
        return tensor

    return graph._replace(tensors=tuple(starmap(tensor_after, enumerate(graph.tensors))))
