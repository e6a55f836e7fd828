"""What a firmware engineer asks for, in a form that can be pasted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tflops.base.targets import ONE_OF_EACH_BUILD, TARGETS
from tflops.base.units import format_share
from tflops.render.layout import Code, Column, Line, Paragraph, Part, Table
from tflops.render.summary import tensor_table
from tflops.results.arena import WORDS, ArenaPart, advice
from tflops.results.report import Micro

_MOST_TENSORS = 8
_IN_FLASH = {
    "weights": "weights and other constants",
    "quantization": "scales and zero points",
    "graph": "graph and names",
}
# An allocator and its table of variables, with room to spare even on a 64-bit host.
_VARIABLE_ARENA_BYTES, _BYTES_PER_VARIABLE = 512, 48


def parts(micro: Micro) -> list[Part]:
    if micro.builds:
        return [_findings(replace(micro, target=None, reason=None)), _builds(micro.builds)]
    if not micro.parts:
        return [_findings(micro), *_flash(micro), _code(micro)]
    labelled = {WORDS[part].label: size for part in ArenaPart if (size := micro.parts.get(part))}
    return [
        _findings(micro),
        _shares("Arena", labelled),
        (Line(advice(micro.parts)),),
        tensor_table("Tensors at the arena's peak", micro.peak_tensors, _MOST_TENSORS),
        *_flash(micro),
        _code(micro),
    ]


def _builds(builds: Sequence[Micro]) -> Table:
    def remark(build: Micro) -> str:
        if build.runs:
            return ", ".join(ONE_OF_EACH_BUILD.get(str(build.target), [])[1:])
        return f"{'may not' if build.runs is None else 'does not'} run: {build.why_it_may_not_run}"

    arenas = [f"{each.arena_bytes:,}" if each.arena_bytes else "" for each in builds]
    return [
        Column("Target", [str(each.target) for each in builds], numeric=False),
        Column("Arena (bytes)", arenas),
        Column("The same on", list(map(remark, builds)), numeric=False),
    ]


def _shares(title: str, sizes: Mapping[str, int]) -> Table:
    total = sum(sizes.values())
    return [
        Column(title, [*sizes, "total"], numeric=False),
        Column("Bytes", [f"{size:,}" for size in (*sizes.values(), total)]),
        Column("Share", [*(format_share(size or None, total) for size in sizes.values()), ""]),
    ]


def _flash(micro: Micro) -> list[Part]:
    if not micro.flash:
        return []
    sizes = {_IN_FLASH.get(name, name): size for name, size in micro.flash.items()}
    return [
        _shares("Flash", sizes),
        (Line("The code of the interpreter and its kernels comes on top."),),
    ]


def _findings(micro: Micro) -> Paragraph:
    lines = []
    if micro.npu:
        sram = (
            "" if micro.npu_sram_bytes is None else f", with {micro.npu_sram_bytes:,} bytes of SRAM"
        )
        lines.append(Line(f"Compiled for {micro.npu}{sram}"))
    if micro.runs is False:
        lines.append(Line(f"It does not run on {micro.target}: {micro.reason}", "bad"))
    elif micro.reason:
        lines.append(
            Line(f"TFLite Micro arena on {micro.target} is unknown: {micro.reason}", "warning")
        )
    elif micro.target:
        lines.append(
            Line(f"TFLite Micro arena on {micro.target}: {micro.arena_bytes:,} bytes", "strong")
        )
        if build := TARGETS.get(micro.target):  # a saved report may name a later target
            lines += [
                Line(f"This is for {build.description} ({build.library.value})."),
                Line(build.caveat or "Other versions and vendors' kernels need other amounts."),
            ]
    return tuple(lines)


def _code(micro: Micro) -> Code:
    if not (micro.arena_bytes and micro.operators is not None):
        return Code("cpp", ())
    lines = [
        f"constexpr int kTensorArenaSize = {micro.arena_bytes};",
        "alignas(16) static uint8_t tensor_arena[kTensorArenaSize];",
        f"static tflite::MicroMutableOpResolver<{len(micro.operators) or 1}> resolver;",
        *(f"resolver.{method}();" for method in micro.operators),
    ]
    if count := micro.variables:
        size = _VARIABLE_ARENA_BYTES + _BYTES_PER_VARIABLE * count
        lines += [
            f"alignas(16) static uint8_t variable_arena[{size}];",
            f"auto* allocator = tflite::MicroAllocator::Create(variable_arena, {size});",
            f"auto* variables = tflite::MicroResourceVariables::Create(allocator, {count});",
        ]
    arguments = "model, resolver, tensor_arena, kTensorArenaSize" + ", variables" * bool(count)
    return Code("cpp", (*lines, f"static tflite::MicroInterpreter interpreter({arguments});"))
