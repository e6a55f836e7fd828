"""LiteRT-LM on the CPU, which is what runs the language model of a `.litertlm` file.

It differs from the plain interpreter in these ways:

- Composites are replaced with their operators before the delegate is applied.
- The packed weights go to a file beside the model, the weight cache, which is then mapped. Layers
  that have the same weights share them there, also across signatures.
- Inputs and outputs are in buffers of the engine's. All signatures share one KV cache.
- The tokenizer is on the heap too.

The low end of the RAM is for an app that has read a prompt with its longest prefill signature, and
then decoded. The high end is for one that has used every signature.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from tflops.base.graph import LanguageBundle, Model, Signature
from tflops.count.walk.trace import Run
from tflops.litert.bookkeeping import INTERPRETER
from tflops.litert.composites import inline_composites
from tflops.litert.parts import Parts, added, between, held_in_common, held_once_prepared
from tflops.litert.sizes import NO_BYTES, ByteRange, at_stored_sizes, exactly, largest, total
from tflops.litert.subgraph import LoadedSubgraph

# The engine, its sessions, its sampler and its prompt templates.
_ENGINE = ByteRange(400_000, 1_500_000)
# The wrapper around the buffer of one input or output of one signature.
_TENSOR_BUFFER = ByteRange(300, 3000)
# The weight cache aligns each layer's weights, and lists them in an index.
_CACHE_ENTRY = ByteRange(0, 192)
_CACHE_HEADER = ByteRange(0, 1024)
# The heap for each byte of a tokenizer's section. Both kinds keep a few strings and hash table
# entries for each token. The Hugging Face kind is stored compressed, and has a table of merges too.
_PER_SENTENCEPIECE_BYTE = ByteRange(4, 9)
_PER_HUGGING_FACE_BYTE = ByteRange(9, 22)


def is_run_by_litert_lm(model: Model) -> bool:
    return model.bundle is not None and "decode" in [each.name for each in model.signatures]


class _Inlined(NamedTuple):
    loaded: LoadedSubgraph
    origins: list[tuple[int, int]]  # for each operator, its subgraph and its index in the file


class LanguageEngine:
    """Predicts what LiteRT-LM does with one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_run: dict[Run, _Inlined] = {}
        self._ram: dict[tuple[Run, ...], Parts] = {}

    def partitions(self, entry: Run) -> int:
        return self._inlined(entry).loaded.partitions

    def refusals(self, entry: Run) -> dict[tuple[int, int], str | None]:
        """Return why each operator is not delegated, or None if it is, by subgraph and index."""
        loaded, origins = self._inlined(entry)
        return dict(zip(origins, loaded.delegation.refusals, strict=True))

    def kernel_bytes(self, entry: Run) -> dict[tuple[int, int], int]:
        """Return the most that each operator's kernel holds, by subgraph and index."""
        loaded, origins = self._inlined(entry)
        return {origins[op]: kernel.most_bytes for op, kernel in loaded.memory.kernels.items()}

    def ram(self, entry: Run, all_entries: Sequence[Run]) -> Parts:
        """Return the heap plus the weight cache. Raises `Unknown` if they cannot be sized."""
        entries = tuple(entry if each.index == entry.index else each for each in all_entries)
        if entries not in self._ram:
            self._ram[entries] = self._size(dict(zip(self._model.signatures, entries, strict=True)))
        return self._ram[entries]

    def _inlined(self, entry: Run) -> _Inlined:
        if entry not in self._by_run:
            sized, origins = inline_composites(entry)
            external = {*sized.graph.inputs, *sized.graph.outputs}
            self._by_run[entry] = _Inlined(LoadedSubgraph(sized, external), origins)
        return self._by_run[entry]

    def _size(self, entries: Mapping[Signature, Run]) -> Parts:
        loaded = {signature: self._inlined(run).loaded for signature, run in entries.items()}
        decode = next(signature for signature in loaded if signature.name == "decode")
        prefills = [each for each in loaded if str(each.name).startswith("prefill")]
        longest = sorted(prefills, key=lambda each: _own_buffer_bytes(each, loaded[each]))[-1:]

        decoding = _held_while_running({decode: loaded[decode]})
        usually = _held_while_running({each: loaded[each] for each in (decode, *longest)})
        running = between(usually, _held_while_running(loaded))
        prefill = ByteRange(
            running["activations"].low - decoding["activations"].low,
            running["activations"].high - decoding["activations"].high,
        )
        # The ends of the two ranges are rounded apart, so their difference may come out reversed.
        prefill = ByteRange(min(prefill), max(prefill))
        expanded = sum([each.memory.expanded_weights for each in loaded.values()])
        return added(
            [
                {"weight_cache": _weight_cache_bytes(list(loaded.values()))},
                {"kv_cache": exactly(_state_bytes(decode, loaded[decode]))},
                {"prefill": prefill},
                running | {"activations": decoding["activations"]},
                {"weights": exactly(expanded)},
                {"tokenizer": _tokenizer_bytes(self._model.bundle)},
                {"bookkeeping": self._bookkeeping_bytes(loaded)},
            ]
        )

    def _bookkeeping_bytes(self, loaded: Mapping[Signature, LoadedSubgraph]) -> ByteRange:
        """Return the size of all records. The subgraphs of inlined composites stay loaded too."""
        entries = {signature.subgraph: subgraph for signature, subgraph in loaded.items()}
        subgraphs = [
            entries.get(index) or LoadedSubgraph(at_stored_sizes(graph))
            for index, graph in enumerate(self._model.subgraphs)
        ]
        buffers = sum([len(each.input_names) + len(each.output_names) for each in loaded])
        records = [subgraph.memory.bookkeeping for subgraph in subgraphs]
        return total([INTERPRETER, _ENGINE, _TENSOR_BUFFER.times(buffers), *records])


def _held_while_running(loaded: Mapping[Signature, LoadedSubgraph]) -> Parts:
    """Return what these signatures hold once they have run, without the KV cache."""
    memories = [subgraph.memory for subgraph in loaded.values()]
    buffers = sum([_own_buffer_bytes(signature, each) for signature, each in loaded.items()])
    own = [held_once_prepared(memory) for memory in memories]
    return added([*own, held_in_common(memories), {"activations": exactly(buffers)}])


def _state_names(signature: Signature) -> set[str]:
    """Return the names of the inputs and outputs that make up the KV cache and any other state."""
    inputs = {name for _, name in signature.input_names}
    outputs = {name for _, name in signature.output_names}
    return (inputs & outputs) | {name for name in inputs if name.startswith("kv_cache")}


def _state_bytes(signature: Signature, subgraph: LoadedSubgraph) -> int:
    state = _state_names(signature)
    return sum([subgraph.sized.bytes_of(i) for i, name in signature.input_names if name in state])


def _own_buffer_bytes(signature: Signature, subgraph: LoadedSubgraph) -> int:
    """Return the bytes of a signature's other inputs and outputs, such as its mask and logits."""
    state = _state_names(signature)
    tensors = (*signature.input_names, *signature.output_names)
    return sum([subgraph.sized.bytes_of(i) for i, name in tensors if name not in state])


def _weight_cache_bytes(subgraphs: Sequence[LoadedSubgraph]) -> ByteRange:
    """Return the size of the cache file. It has an entry for each pair of weights and bias."""
    entries: dict[Hashable, ByteRange] = {}
    for subgraph in subgraphs:
        for index, kernel in subgraph.memory.xnnpack_kernels.items():
            if kernel.weights.high:
                op = subgraph.sized.graph.ops[index]
                key = tuple([_stored_at(subgraph, tensor) for tensor in op.inputs[1:]])
                entries[key] = largest([entries.get(key, NO_BYTES), kernel.weights])
    return total([*entries.values(), _CACHE_ENTRY.times(len(entries)), _CACHE_HEADER])


def _stored_at(subgraph: LoadedSubgraph, tensor: int) -> Hashable:
    """Return where in the file a tensor's values are, or come from if they are expanded."""
    graph, expanded = subgraph.sized.graph, subgraph.delegation.expanded
    while tensor in expanded:
        tensor = graph.ops[expanded[tensor]].inputs[0]
    constant = graph.tensors[tensor].constant if tensor >= 0 else None
    return constant and constant.location


def _tokenizer_bytes(bundle: LanguageBundle | None) -> ByteRange:
    if not bundle:
        return NO_BYTES
    sentencepiece = _PER_SENTENCEPIECE_BYTE.times(bundle.sentencepiece_bytes)
    return total([sentencepiece, _PER_HUGGING_FACE_BYTE.times(bundle.hugging_face_bytes)])
