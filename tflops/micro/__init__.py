"""TensorFlow Lite Micro: its kernels, its memory planner, and the arena that they need."""

from dataclasses import replace
from functools import cached_property, partial

from tflops.base.errors import Unknown, attempt
from tflops.base.graph import Model, byte_size
from tflops.base.targets import EVERY_BUILD, ONE_OF_EACH_BUILD, TARGETS
from tflops.reading.ethos_u import ETHOS_U, FAST_SCRATCH
from tflops.results.records import ReadOnly
from tflops.results.report import LiveTensor, Micro

_WHY_NO_OTHER_SHAPE = (
    "it takes only the stored input size; convert the model at this one, or add --rescale"
)


class MicroPlan:
    """What one model needs on a microcontroller. All of its signatures share that.

    `is_unmodified` is false if the model was rescaled or quantized, so that its file is not known.
    In the methods, `has_stored_shapes` is false if the inputs were resized without a rescale.
    """

    def __init__(self, model: Model, *, is_unmodified: bool) -> None:
        self._model = model
        self._is_unmodified = is_unmodified
        self._planned: dict[str, Micro] = {}

    def head(self, *, has_stored_shapes: bool) -> int | Unknown:
        """Return the bytes of the arena's non-persistent part, with the reference kernels."""
        return self._head if has_stored_shapes else Unknown(_WHY_NO_OTHER_SHAPE)

    def on(self, target: str | None, *, has_stored_shapes: bool) -> Micro:
        """Return the arena on a target, or why it is unknown. Each target is planned only once."""
        if target is None:
            return self._npu
        if target == EVERY_BUILD:
            builds = tuple(
                self.on(each, has_stored_shapes=has_stored_shapes) for each in ONE_OF_EACH_BUILD
            )
            why = "it depends on the build; name one target"
            return replace(self._on_any_target, target=target, reason=why, builds=builds)
        if not has_stored_shapes:
            return replace(self._on_any_target, target=target, reason=_WHY_NO_OTHER_SHAPE)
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

        flash = file_parts(self._model) if self._is_unmodified else None
        return replace(self._npu, variables=variable_count(self._model), flash=flash)

    @cached_property
    def _npu(self) -> Micro:
        """The Ethos-U that the model was compiled for, and the SRAM that it needs.

        Operators on the NPU run one after another, so the model needs as much as the largest one.
        """
        names = set()
        sizes = []
        for graph in self._model.subgraphs if ETHOS_U in self._model.op_types else ():
            for op in graph.ops:
                if op.options.program:
                    names.add(op.options.program.npu)
                    if scratch := graph.input_of(op, FAST_SCRATCH):
                        sizes.append(byte_size(scratch.shape, scratch.dtype) or 0)
        npu = names.pop() if len(names) == 1 else None
        return Micro(npu=npu, npu_sram_bytes=max(sizes, default=None))


def file_parts(model: Model) -> ReadOnly[int]:
    """Split the file's bytes into weights, quantization data and the graph.

    Data that tensors share may be counted twice, so each sum is clamped to the file's size.
    """
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    stored = {each.constant.location: each.constant.size for each in tensors if each.constant}
    weights = min(sum(stored.values()), model.file_bytes)
    quantized = [tensor.quantization for tensor in tensors if tensor.quantization]
    listed = sum(4 * each.scales + 8 * each.zero_points for each in quantized)  # float32 and int64
    quantization = min(listed, model.file_bytes - weights)
    graph = model.file_bytes - weights - quantization
    return ReadOnly({"weights": weights, "quantization": quantization, "graph": graph})
