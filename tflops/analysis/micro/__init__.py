"""TensorFlow Lite Micro: its kernels, its memory planner, and the arena that they need."""

from dataclasses import replace
from functools import cached_property

from tflops.analysis.micro.arena import Arena, arena_for, arena_head
from tflops.analysis.micro.kernels import KERNELS, resolver_method
from tflops.analysis.micro.npu import npu_of
from tflops.cost import Unknown
from tflops.graph import Model
from tflops.reading.ethos_u import ETHOS_U
from tflops.results.report import Micro
from tflops.targets import TARGETS

_ON_NO_TARGET = Micro()
_NOT_AS_STORED = Unknown(
    "it takes only the stored input size; convert the model at this one, or add --rescale"
)


class Firmware:
    """What one model needs on a microcontroller. All of its signatures share that."""

    def __init__(self, model: Model, target: str | None) -> None:
        self._model = model
        self._target = target

    def arena_head(self, *, is_as_stored: bool) -> int | Unknown:
        return self._head if is_as_stored else _NOT_AS_STORED

    def report(self, *, is_as_stored: bool) -> Micro:
        micro, types = _ON_NO_TARGET, self._model.op_types
        if ETHOS_U in types:
            micro = replace(micro, **npu_of(self._model)._asdict())
        if self._target is None:
            return micro
        micro = replace(micro, target=self._target)
        if types <= KERNELS.keys():
            micro = replace(micro, operators=tuple(sorted(map(resolver_method, types))))
        arena = self._arena if is_as_stored else _NOT_AS_STORED
        if isinstance(arena, Unknown):
            return replace(micro, reason=str(arena))
        return replace(micro, arena_bytes=arena.total, head_bytes=arena.head, tail_bytes=arena.tail)

    @cached_property
    def _head(self) -> int | Unknown:
        return arena_head(self._model)

    @cached_property
    def _arena(self) -> Arena | Unknown:
        assert self._target
        return arena_for(self._model, TARGETS[self._target])
