"""What a model needs in order to load: a release that is new enough, and kernels from the app."""

from functools import cache
from pathlib import Path

from tflops.base.graph import Model
from tflops.base.text import some_of
from tflops.reading.operators import BUILTIN_NAMES
from tflops.results.report import LiteRT

Release = tuple[int, ...]
_FIRST: Release = (1, 5, 0)
# The custom operators that the stock runtime registers.
_STOCK = frozenset(
    {"NumericVerify", "Mfcc", "AudioSpectrogram", "TFLite_Detection_PostProcess"}
    | {"aeq.hadamard_rotation"}
)


def needs_of(model: Model) -> LiteRT:
    """An interpreter looks up the operators of every subgraph, whether they run or not."""
    used = {(op.type, op.version) for graph in model.subgraphs for op in graph.ops}
    builtin = {(name, version) for name, version in used if _is_builtin(name)}
    others = sorted({name for name, _ in used - builtin} - _STOCK)
    lacking = [f"{name} version {n}" for name, n in sorted(builtin.difference(_releases()))]
    why = f"no release up to LiteRT 2.4 has {some_of(lacking, 3)}" if lacking else None
    if any(graph.damage for graph in model.subgraphs):
        why = "one of its subgraphs is damaged"
    oldest = () if why else max(map(_releases().__getitem__, builtin), default=_FIRST)
    return LiteRT(
        min_version=".".join(map(str, oldest)) or None,
        version_reason=why,
        flex_ops=tuple(name for name in others if name.startswith("Flex")),
        custom_ops=tuple(name for name in others if not name.startswith("Flex")),
    )


def _is_builtin(name: str) -> bool:
    return name != "CUSTOM" and (name in BUILTIN_NAMES or name.startswith("BUILTIN_"))


@cache
def _releases() -> dict[tuple[str, int], Release]:
    lines = Path(__file__).with_name("releases.txt").read_text().splitlines()
    return {
        (name, version): (*map(int, release.split(".")), 0)[:3]
        for name, *releases in (line.split() for line in lines if not line.startswith("#"))
        for version, release in enumerate(releases, 1)
        if release != "-"
    }
