"""What a model needs on a microcontroller: its arena, its flash and the code that sets it up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tflops.base.targets import ONE_OF_EACH_BUILD, TARGETS
from tflops.base.units import format_share
from tflops.render.layout import Code, Column, Line, Part, Table
from tflops.render.summary import tensor_table
from tflops.results.arena import ARENA_PARTS, ArenaPart, advice
from tflops.results.report import Micro

_MOST_TENSORS = 8
_IN_FLASH = {
    "weights": "weights and other constants",
    "quantization": "scales and zero points",
    "graph": "graph, names and the rest",
}
# An allocator and its table of variables, with room to spare even on a 64-bit host.
_VARIABLE_ARENA_BYTES = 512
_BYTES_PER_VARIABLE = 48


def micro_parts(micro: Micro) -> Iterator[Part]:
    if micro.builds:
        yield tuple(_findings(replace(micro, target=None, reason=None)))
        yield _builds(micro.builds)
        return
    yield tuple(_findings(micro))
    if sizes := micro.parts:
        yield _shares("Arena", {ARENA_PARTS[e].label: sizes[e] for e in ArenaPart if sizes.get(e)})
        yield (Line(advice(sizes)),)
        yield tensor_table("Tensors at the arena's peak", micro.peak_tensors, _MOST_TENSORS)
    if micro.flash:
        yield file_table("Flash", micro.flash)
        yield (Line("The code of the interpreter and its kernels comes on top."),)
    yield _code(micro)


def file_table(title: str, parts: Mapping[str, int]) -> Table:
    return _shares(title, {_IN_FLASH.get(name, name): size for name, size in parts.items()})


def _builds(builds: Sequence[Micro]) -> Table:
    return [
        Column("Target", [str(each.target) for each in builds], numeric=False),
        Column("Arena (bytes)", list(map(_arena_of, builds))),
        Column("Note", list(map(_note_on, builds)), numeric=False),
    ]


def _arena_of(build: Micro) -> str:
    if build.runs is False:
        return "does not run"
    return f"{build.arena_bytes:,}" if build.arena_bytes else "?"


def _note_on(build: Micro) -> str:
    """Name the chips that need the same arena, or say why the model may not run."""
    if build.runs:
        others = ONE_OF_EACH_BUILD.get(str(build.target), [])[1:]
        return f"the same on {', '.join(others)}" if others else ""
    reason = str(build.why_it_may_not_run)
    return reason if build.runs is False else f"may not run: {reason}"


def _shares(title: str, sizes: Mapping[str, int]) -> Table:
    total = sum(sizes.values())
    return [
        Column(title, [*sizes, "total"], numeric=False),
        Column("Bytes", [f"{size:,}" for size in (*sizes.values(), total)]),
        Column("Share", [*(format_share(size or None, total) for size in sizes.values()), ""]),
    ]


def _findings(micro: Micro) -> Iterator[Line]:
    if micro.npu:
        sram = micro.npu_sram_bytes
        needs = "" if sram is None else f", with {sram:,} bytes of SRAM"
        yield Line(f"Compiled for {micro.npu}{needs}")
    arena = f"TFLite Micro arena on {micro.target}"
    if micro.runs is False:
        yield Line(f"It does not run on {micro.target}: {micro.reason}", "bad")
    elif micro.reason:
        yield Line(f"{arena} is unknown: {micro.reason}", "warning")
    elif micro.target:
        yield Line(f"{arena}: {micro.arena_bytes:,} bytes", "strong")
        if build := TARGETS.get(micro.target):  # a saved report may name a later target
            yield Line(f"This is for {build.description} ({build.library.value}).")
            yield Line(build.caveat or "Other versions and vendors' kernels need other amounts.")


def _code(micro: Micro) -> Code:
    """Write the C++ that sets up an interpreter for this model."""
    if not (micro.arena_bytes and micro.operators is not None):
        return Code("cpp", ())
    lines = [
        f"constexpr int kTensorArenaSize = {micro.arena_bytes};",
        "alignas(16) static uint8_t tensor_arena[kTensorArenaSize];",
        f"static tflite::MicroMutableOpResolver<{len(micro.operators) or 1}> resolver;",
        *(f"resolver.{method}();" for method in micro.operators),
    ]
    arguments = "model, resolver, tensor_arena, kTensorArenaSize"
    if count := micro.variables:
        arguments += ", variables"
        size = _VARIABLE_ARENA_BYTES + _BYTES_PER_VARIABLE * count
        lines += [
            f"alignas(16) static uint8_t variable_arena[{size}];",
            f"auto* allocator = tflite::MicroAllocator::Create(variable_arena, {size});",
            f"auto* variables = tflite::MicroResourceVariables::Create(allocator, {count});",
        ]
    return Code("cpp", (*lines, f"static tflite::MicroInterpreter interpreter({arguments});"))
