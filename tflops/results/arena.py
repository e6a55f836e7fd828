"""The parts of a TFLite Micro arena, and what makes each smaller.

The arena's head holds what is needed only during an inference: tensors and scratch buffers. The
rest of the arena holds what lasts as long as the interpreter.
"""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import NamedTuple

from tflops.base.units import format_share


class ArenaPart(StrEnum):
    TENSORS = auto()
    GAPS = auto()
    SCRATCH = auto()
    QUANTIZATION = auto()
    VARIABLES = auto()
    KERNELS = auto()
    BOOKKEEPING = auto()
    ALLOCATION = auto()


class _Description(NamedTuple):
    label: str
    remedy: str


ARENA_PARTS = {
    ArenaPart.TENSORS: _Description(
        "live tensors",
        "A smaller input, an earlier stride or narrower layers at the peak would shrink it.",
    ),
    ArenaPart.GAPS: _Description(
        "gaps that the planner leaves", "An offline memory plan would close them."
    ),
    ArenaPart.SCRATCH: _Description(
        "kernels' scratch",
        "A smaller window, map or depth at the peak would shrink it, as would reference kernels.",
    ),
    ArenaPart.QUANTIZATION: _Description(
        "per-channel quantization data",
        "It takes 8 bytes for each output channel, so fewer channels would shrink it.",
    ),
    ArenaPart.VARIABLES: _Description(
        "variables", "A shorter history or a narrower state would shrink it."
    ),
    ArenaPart.KERNELS: _Description(
        "kernel state",
        "Fewer operators would shrink it, and so would a BATCH_MATMUL that need not transpose.",
    ),
    ArenaPart.BOOKKEEPING: _Description(
        "bookkeeping",
        "It takes 32 bytes for each operator and 12 for each tensor, so fewer would shrink it.",
    ),
    ArenaPart.ALLOCATION: _Description(
        "temporary during allocation",
        "Fewer tensors would shrink it. It is free again once the tensors are allocated.",
    ),
}
IN_THE_HEAD = (ArenaPart.TENSORS, ArenaPart.GAPS, ArenaPart.SCRATCH)


def largest(parts: Mapping[str, int]) -> ArenaPart:
    """Return the largest part of the head or of the rest, whichever of those two is larger."""
    head = sum(parts.get(part, 0) for part in IN_THE_HEAD)
    candidates = list(IN_THE_HEAD)
    if head < sum(parts.values()) - head:
        candidates = [part for part in ArenaPart if part not in IN_THE_HEAD]
    return max(candidates, key=lambda part: parts.get(part, 0))


def advice(parts: Mapping[str, int]) -> str:
    """Say which part of an arena is largest, and what would shrink it."""
    part = largest(parts)
    total = sum(parts.values())
    label, remedy = ARENA_PARTS[part]
    share = f"{label}, at {format_share(parts.get(part, 0), total)}"
    if part in IN_THE_HEAD:
        return f"The arena's largest part is {share}. {remedy}"
    rest = total - sum(parts.get(each, 0) for each in IN_THE_HEAD)
    outside = f"{format_share(rest, total)} of the arena lies outside its head"
    return f"{outside}, where the largest part is {share}. {remedy}"
