"""TensorFlow Lite Micro: its kernels, its memory planner, and the arena that they need."""

from dataclasses import replace
from functools import cached_property, partial

from tflops.base.errors import Unknown, attempt
from tflops.base.graph import Model, byte_size
from tflops.base.targets import EVERY_BUILD, ONE_OF_EACH_BUILD, TARGETS
from tflops.reading.ethos_u import ETHOS_U, FAST_SCRATCH
from tflops.results.records import ReadOnly
from tflops.results.report import LiveTensor, Micro

_NOT_AS_STORED = (
    "it takes only the stored input size; convert the model at this one, or add --rescale"
)


class MicroPlan:
    """What one model needs on a microcontroller. All of its signatures share that."""

    def __init__(self, model: Model, *, is_the_file: bool) -> None:
        self._model = model
        self._is_the_file = is_the_file
        self._planned: dict[str, Micro] = {}

    def head(self, *, is_as_stored: bool) -> int | Unknown:
        return self._head if is_as_stored else Unknown(_NOT_AS_STORED)

    def on(self, target: str | None, *, is_as_stored: bool) -> Micro:
        if target is None:
            return self._npu
        if target == EVERY_BUILD:
            builds = tuple(self.on(each, is_as_stored=is_as_stored) for each in ONE_OF_EACH_BUILD)
            why = "it depends on the build; name one target"
            return replace(self._on_any_target, target=target, reason=why, builds=builds)
        if not is_as_stored:
            return replace(self._on_any_target, target=target, reason=_NOT_AS_STORED)
        if target not in self._planned:
            self._planned[target] = self._plan(target)
        return self._planned[target]

    def _plan(self, target: str) -> Micro:
        from tflops.micro.arena import arena_for
        from tflops.micro.kernels import resolver_method
        from tflops.micro.prepare import DoesNotRun

        micro = replace(self._on_any_target, target=target)
        if isinstance(arena := attempt(partial(arena_for, self._model, TARGETS[target])), Unknown):
            runs = False if isinstance(arena, DoesNotRun) else None
            return replace(micro, reason=str(arena), runs=runs)
        return replace(
            micro,
            runs=True,
            arena_bytes=arena.total,
            head_bytes=arena.head,
            tail_bytes=arena.tail,
            operators=tuple(sorted(map(resolver_method, self._model.op_types))),
            parts=ReadOnly((str(part), size) for part, size in arena.parts.items()),
            peak_tensors=tuple(
                LiveTensor(t.name, t.shape, t.dtype, size) for t, size in arena.peak.tensors
            ),
        )

    @cached_property
    def _head(self) -> int | Unknown:
        from tflops.micro.arena import arena_head

        return attempt(partial(arena_head, self._model))

    @cached_property
    def _on_any_target(self) -> Micro:
        from tflops.micro.prepare import variable_count

        flash = file_parts(self._model) if self._is_the_file else None
        return replace(self._npu, variables=variable_count(self._model), flash=flash)

    @cached_property
    def _npu(self) -> Micro:
        """Operators on the NPU run one after another, so the largest need is the model's."""
        names, sizes = set(), []
        for graph in self._model.subgraphs if ETHOS_U in self._model.op_types else ():
            for op in graph.ops:
                if op.options.program:
                    names.add(op.options.program.npu)
                    if scratch := graph.input_of(op, FAST_SCRATCH):
                        sizes.append(byte_size(scratch.shape, scratch.dtype) or 0)
        npu = names.pop() if len(names) == 1 else None
        return Micro(npu=npu, npu_sram_bytes=max(sizes, default=None))


def file_parts(model: Model) -> ReadOnly[int]:
    """Split the file's bytes by kind. Tensors can share tables, so the file caps each sum."""
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    stored = {each.constant.location: each.constant.size for each in tensors if each.constant}
    weights = min(sum(stored.values()), model.file_bytes)
    listed = sum(
        4 * each.scales + 8 * each.zero_points for t in tensors if (each := t.quantization)
    )
    quantization = min(listed, model.file_bytes - weights)
    graph = model.file_bytes - weights - quantization
    return ReadOnly({"weights": weights, "quantization": quantization, "graph": graph})
