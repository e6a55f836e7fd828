"""The parts of an arena, and what makes each smaller."""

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


class _Words(NamedTuple):
    label: str
    remedy: str


WORDS = {
    ArenaPart.TENSORS: _Words(
        "live tensors",
        "A smaller input, an earlier stride or narrower layers at the peak would shrink it.",
    ),
    ArenaPart.GAPS: _Words(
        "gaps that the planner leaves", "An offline memory plan would close them."
    ),
    ArenaPart.SCRATCH: _Words(
        "kernels' scratch",
        "A smaller window, map or depth at the peak would shrink it, as would reference kernels.",
    ),
    ArenaPart.QUANTIZATION: _Words(
        "per-channel quantization data",
        "It takes 8 bytes for each output channel, so fewer channels would shrink it.",
    ),
    ArenaPart.VARIABLES: _Words(
        "variables", "A shorter history or a narrower state would shrink it."
    ),
    ArenaPart.KERNELS: _Words(
        "kernel state",
        "Fewer operators would shrink it, and so would a BATCH_MATMUL that need not transpose.",
    ),
    ArenaPart.BOOKKEEPING: _Words(
        "bookkeeping",
        "It takes 32 bytes for each operator and 12 for each tensor, so fewer would shrink it.",
    ),
    ArenaPart.ALLOCATION: _Words(
        "extra that allocation needs",
        "Fewer tensors would shrink it. It is free again once the tensors are allocated.",
    ),
}
IN_THE_HEAD = (ArenaPart.TENSORS, ArenaPart.GAPS, ArenaPart.SCRATCH)


def largest(parts: Mapping[str, int]) -> ArenaPart:
    """The largest part of the head if the head is the larger half, and else of the rest."""
    is_head = 2 * sum(parts.get(part, 0) for part in IN_THE_HEAD) >= sum(parts.values())
    rivals = [part for part in ArenaPart if (part in IN_THE_HEAD) is is_head]
    return max(rivals, key=lambda part: parts.get(part, 0))


def advice(parts: Mapping[str, int]) -> str:
    part, total = largest(parts), sum(parts.values())
    label, remedy = WORDS[part]
    share = f"{label}, at {format_share(parts.get(part, 0), total)}"
    if part in IN_THE_HEAD:
        return f"The arena's largest part is {share}. {remedy}"
    rest = total - sum(parts.get(each, 0) for each in IN_THE_HEAD)
    outside = f"{format_share(rest, total)} of the arena lies outside its head"
    return f"{outside}, where the largest part is {share}. {remedy}"
