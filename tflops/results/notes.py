"""The table of notes: what a result assumes or lacks, in words. It also feeds the manual."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple


class Level(StrEnum):
    """Who needs to see a note. JSON has them all."""

    INCOMPLETE = auto()  # why a count is incomplete, and what would complete it
    NOTE = auto()
    HINT = auto()  # how the model could cost less
    DETAIL = auto()  # only with --wide, since the rest of the output says enough


@dataclass(frozen=True, slots=True)
class Note:
    """What a count assumes or lacks. Programs go by the code."""

    code: str
    message: str
    incomplete: bool = False  # this is a reason why the count is incomplete

    @property
    def level(self) -> Level:
        listed = NOTES[self.code].level if self.code in NOTES else Level.NOTE
        if self.incomplete:
            return Level.INCOMPLETE
        return Level.NOTE if listed is Level.INCOMPLETE else listed


class Wording(NamedTuple):
    level: Level
    message: str
    code: str = ""  # if it shares that of another row


def note(name: str, /, **particulars: object) -> Note:
    level, message, code = NOTES[name]
    return Note(code or str(name), message.format(**particulars), level is Level.INCOMPLETE)


def _at(level: Level, messages: dict[str, str]) -> dict[str, Wording]:
    return {name: Wording(level, message) for name, message in messages.items()}


RESCALE = "Add --rescale to count the model as if it had been exported at this size"

_INCOMPLETE = {
    "open-input": "{problem}. Add {flag}, with a size for {which}.",
    "no-operators": (
        "The file holds weights and no operators. Count the model that uses these weights."
    ),
    "unknown-operator": "{subject} is not counted: {detail}. Give its cost with {assume}.",
    "compiled-operator": (
        "{subject} is {detail}, so its work, weights and tensors are hidden. "
        "Count the model from before compilation, or give {assume}."
    ),
    "unknown-shape": (
        "{subject} is not counted, because its size depends on the data or on an operator "
        "that tflops cannot see into. Give its cost with {assume}."
    ),
    "bad-operands": (
        "{subject} is not counted, because {detail}. "
        "Check the model and its --input-shape, or give {assume}."
    ),
    "unknown-loop": (
        "{subject} counts as one iteration, because {detail}. Give --loop-iterations N."
    ),
    "long-loop": (
        "{subject} is counted for only {detail}: they differ from each other, and are too many "
        "to follow one by one. Raise the limit with --max-visits N, such as --max-visits 2M."
    ),
    "pinned-size": "{subject} {detail}, so this is no working inference. " + f"{RESCALE}.",
    "incomplete": "{doubt}",
}
_ON_A_COUNT = {
    "stored-shape": "{subject} has the output shape that the file states, though {detail}.",
    "costliest-branch": "{subject} depends on the data, and is {detail}.",
    "compiled-layers": (
        "The layers on the {detail} are counted as Vela compiled them. Its rewrites can differ "
        "from the source model, so count that one too for a comparison."
    ),
    "assumed-loop": "{subject} is assumed to run {detail}.",
    "assumed-operator": "Each uncounted {subject} is assumed to cost {detail} MACs.",
    "unused-assumption": "The assumption for {operator} applies to no operator.",
    "placeholder-size": "The file stores placeholder sizes. As in the runtime, {sizes}.{advice}",
    "resized-context": (
        "The model is counted as if it had been exported with a context of {context:,}."
    ),
    "unknown-decoder": (
        "This looks like a language model, but {problem}, so there is no cost per token."
    ),
    "rescaled": (
        "The figures rest on --rescale: the model is counted as if exported at {sizes}.{more}"
    ),
    "quantized": (
        "These figures describe a model that has not been exported yet: this one, quantized to "
        "{mode}. Its accuracy has to be checked separately.{more}"
    ),
    "not-exported": (
        "The rows for another precision or input size describe models that have not been exported "
        "yet. Their accuracy has to be checked separately."
    ),
    "arena-at-stored-size": (
        "Some tensors have other sizes as it runs than the file stores. TFLite Micro goes by the "
        "stored ones, so it allocates this arena, but may then halt or compute garbage."
    ),
    "estimated": (
        "The total is not exact, because some work with no MACs depends on the data. "
        "The default convention leaves that work out."
    ),
    "mostly-other-ops": (
        "Other operations ({others}) outnumber the FLOPs ({flops}), so the total misses most of "
        "the work. --convention all includes them."
    ),
    "converter-subgraphs": (
        "The converter's log line adds up each subgraph once. This total counts what runs."
    ),
    "mixed-precision": "These operators compute in float, among integer layers: {operators}.",
    "needs-npu": "Besides the core, the model needs an {npu} NPU, which it was compiled for.",
    "cpu-fallback": "These operators run on the CPU, and not on the NPU: {operators}.",
    "linked-model": (
        "A firmware image does not say where its model ends, so the file size is a lower bound."
    ),
    "short-weights": (
        "The file holds too few bytes for {constants}, such as {name!r}, so a runtime will refuse "
        "it. The count goes by the shapes."
    ),
    "missing-weights": (
        "The file holds no data for {constants}. They count as parameters, but add no weight bytes."
    ),
    "unread-weights": (
        "The nonzero MACs leave out {operators}, whose weights are not plain stored tensors of "
        "this file."
    ),
    "uncounted-signature": "Signature {name!r} is not counted, nor are its parameters: {error}.",
}
_ON_TIMES = {
    "measured": (
        "The times are the mean of {runs} on {processor}, with {runtime} and {threads}. "
        "Other devices differ. A step of less than a microsecond counts as 0."
    ),
    "off-delegate": (
        "{count} fell off the delegate, for {time} or {share} of the time: {operators}."
    ),
    "slow-operator": "{operator} takes {share} of the time, {why}.",
}
_ON_COMPARISONS = {
    "different-inputs": "The inputs differ: {old} before, {new} now.",
    "different-signatures": "The signatures differ: {old!r} before, {new!r} now.",
    "different-assumptions": "The two counts rest on different assumptions.",
    "other-signatures": "Not compared: {names}.",
    "totals-only": "The saved report has no rows for this signature.",
    "saved-settings": "The report of {model} keeps the signature and sizes that it was saved with.",
    "merge-base": "{baseline} stands for its merge base with HEAD, commit {commit}.",
    "baseline-inputs": "The increase is at the baseline's input size.",
    "baseline-not-saved": "{path} was not saved, because not every model could be counted.",
    "would-fit": "{advice} See `tflops savings`.",
    "per-second": "At {rate:g} inferences a second, {limit} a second leave {each} for each.",
    "accepted": "Its growth is approved, because its SHA-256 begins with {digits}.",
    "untracked": "Git does not track {count}, not checked: {names}.",
}
_HINTS = {
    "foldable": "{operators} could fold into {layer}, to save {savings}.",
    "attention-mask": (
        "A constant attention mask takes {size} of the file, and is not counted as parameters. "
        "An export that takes the mask as an input saves those bytes."
    ),
}
_DETAILS = {
    "open-batch": "The open batch axis counts as 1; {advice}.",
    "stale-shapes": (
        "At the {whose} input size, the stored shapes of {tensors} do not hold. "
        "The count uses inferred shapes."
    ),
    "hidden-weights": "The parameters inside compiled operators are not counted.",
    "vanished-model": "{model} is in the baseline, but is gone now.",
}

NOTES = {
    **_at(Level.INCOMPLETE, _INCOMPLETE),
    "pinned-outputs": Wording(
        Level.NOTE,
        "{subject} {detail}. The MACs are those of the network at this size, but the outputs are "
        f"not. {RESCALE}.",
        code="pinned-size",
    ),
    **_at(Level.NOTE, _ON_A_COUNT | _ON_TIMES | _ON_COMPARISONS),
    **_at(Level.HINT, _HINTS),
    **_at(Level.DETAIL, _DETAILS),
}
