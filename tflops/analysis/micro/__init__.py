"""TensorFlow Lite Micro: its kernels, its memory planner, and the arena that they need."""

from dataclasses import replace
from functools import cached_property

from tflops.analysis.micro.arena import Arena, arena_for, arena_head
from tflops.analysis.micro.kernels import resolver_method
from tflops.analysis.micro.npu import npu_of
from tflops.analysis.micro.prepare import variable_count
from tflops.analysis.walk.trace import Run
from tflops.cost import Unknown
from tflops.graph import Model
from tflops.reading.ethos_u import ETHOS_U
from tflops.results.records import ReadOnly
from tflops.results.report import LiveTensor, Micro
from tflops.targets import TARGETS

_ON_NO_TARGET = Micro()
_NOT_AS_STORED = Unknown(
    "it takes only the stored input size; convert the model at this one, or add --rescale"
)


class Firmware:
    """What one model needs on a microcontroller. All of its signatures share that."""

    def __init__(self, model: Model, target: str | None, *, is_the_file: bool) -> None:
        self._model = model
        self._target = target
        self._is_the_file = is_the_file
        self._sound: set[int] = set()

    def learn_from(self, entry: Run) -> None:
        """Note the subgraphs whose stored shapes a walk has confirmed, to skip checking them."""
        for run in entry.with_callees():
            if run.doubts or run.index in self._sound:
                continue
            has_stored_shapes = [each.shape for each in run.operands] == [
                each.shape for each in run.graph.tensors
            ]
            if has_stored_shapes:
                self._sound.add(run.index)

    def arena_head(self, *, is_as_stored: bool) -> int | None:
        return self._head if is_as_stored and not isinstance(self._head, Unknown) else None

    def why_no_head(self, *, is_as_stored: bool) -> str | None:
        if not is_as_stored:
            return str(_NOT_AS_STORED)
        return str(self._refusals) if isinstance(self._head, Unknown) else None

    def report(self, *, is_as_stored: bool) -> Micro:
        micro, model = _ON_NO_TARGET, self._model
        if ETHOS_U in model.op_types:
            micro = replace(micro, **npu_of(model)._asdict())
        if self._target is None:
            return micro
        flash = _flash(model) if self._is_the_file else None
        micro = replace(micro, target=self._target, variables=variable_count(model), flash=flash)
        arena = self._arena if is_as_stored else _NOT_AS_STORED
        if isinstance(arena, Unknown):
            return replace(micro, reason=str(arena))
        return replace(
            micro,
            arena_bytes=arena.total,
            head_bytes=arena.head,
            tail_bytes=arena.tail,
            operators=tuple(sorted(map(resolver_method, model.op_types))),
            parts=ReadOnly((str(part), size) for part, size in arena.parts.items()),
            peak_tensors=tuple(
                LiveTensor(t.name, t.shape, t.dtype, size) for t, size in arena.peak.tensors
            ),
        )

    @cached_property
    def _head(self) -> int | Unknown:
        return arena_head(self._model, self._sound, explains=False)

    @cached_property
    def _refusals(self) -> int | Unknown:
        return arena_head(self._model, self._sound, explains=True)

    @cached_property
    def _arena(self) -> Arena | Unknown:
        assert self._target
        return arena_for(self._model, TARGETS[self._target], self._sound)


def _flash(model: Model) -> ReadOnly[int]:
    """The file's bytes by kind. Tensors can share tables, so each sum is capped by the file."""
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    stored = {each.constant.location: each.constant.size for each in tensors if each.constant}
    weights = min(sum(stored.values()), model.file_bytes)
    listed = sum(
        4 * each.scales + 8 * each.zero_points for t in tensors if (each := t.quantization)
    )
    quantization = min(listed, model.file_bytes - weights)
    graph = model.file_bytes - weights - quantization
    return ReadOnly({"weights": weights, "quantization": quantization, "graph": graph}.items())
