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
    """What a count assumes or lacks. Programs go by the code.

    Attributes:
        code: The code by which a program can recognize it.
        message: Its text, which can change between releases.
        incomplete: Whether it is a reason why the count is incomplete.
    """

    code: str
    message: str
    incomplete: bool = False

    @property
    def level(self) -> Level:
        listed = NOTES[self.code].level if self.code in NOTES else Level.NOTE
        if self.incomplete:
            return Level.INCOMPLETE
        return Level.NOTE if listed is Level.INCOMPLETE else listed


class Wording(NamedTuple):
    """One row of the table of notes."""

    level: Level
    message: str  # with a field for each particular
    meaning: str  # for the manual, like the advice
    advice: str = ""
    code: str = ""  # if it shares the code of another row


def note(name: str, /, **particulars: object) -> Note:
    """Make the note that has this name in `NOTES`."""
    wording = NOTES[name]
    message = wording.message.format(rescale=RESCALE, **particulars)
    return Note(wording.code or str(name), message, wording.level is Level.INCOMPLETE)


RESCALE = "Add --rescale to count the model as if it had been exported at this size"

NOTES = {
    # Why a count is incomplete
    "open-input": Wording(
        Level.INCOMPLETE,
        message="{problem}. Add {flag}, with a size for {which}.",
        meaning="An input has a size that the file leaves open.",
        advice="Give `--input-shape`.",
    ),
    "no-operators": Wording(
        Level.INCOMPLETE,
        message="The file holds weights and no operators. Count the model that uses these weights.",
        meaning="The file has weights and no operators, as a LoRA adapter does.",
        advice="Count the model that uses the weights.",
    ),
    "unknown-operator": Wording(
        Level.INCOMPLETE,
        message="{subject} is not counted: {detail}. Give its cost with {assume}.",
        meaning="tflops has no formula for an operator.",
        advice="Give `--assume`, or a `CustomRule` in Python.",
    ),
    "compiled-operator": Wording(
        Level.INCOMPLETE,
        message=(
            "{subject} is {detail}, so its work, weights and tensors are hidden. Count the model "
            "from before compilation, or give {assume}."
        ),
        meaning="An operator was compiled for an accelerator, which hides its work.",
        advice="Count the model from before it was compiled.",
    ),
    "unknown-shape": Wording(
        Level.INCOMPLETE,
        message=(
            "{subject} is not counted, because its size depends on the data or on an operator "
            "that tflops cannot see into. Give its cost with {assume}."
        ),
        meaning="An operator's size depends on the data.",
        advice="Give `--assume`.",
    ),
    "bad-operands": Wording(
        Level.INCOMPLETE,
        message=(
            "{subject} is not counted, because {detail}. Check the model and its --input-shape, "
            "or give {assume}."
        ),
        meaning="An operator's inputs do not fit each other.",
        advice="Check the model and `--input-shape`.",
    ),
    "unknown-loop": Wording(
        Level.INCOMPLETE,
        message="{subject} counts as one iteration, because {detail}. Give --loop-iterations N.",
        meaning="A loop's length depends on the data, so one iteration is counted.",
        advice="Give `--loop-iterations`.",
    ),
    "long-loop": Wording(
        Level.INCOMPLETE,
        message=(
            "{subject} is counted for only {detail}: they differ from each other, and are too "
            "many to follow one by one. Raise the limit with --max-visits N, such as --max-visits"
            " 2M."
        ),
        meaning="A loop has too many different iterations to follow.",
        advice="Raise `--max-visits`.",
    ),
    "pinned-size": Wording(
        Level.INCOMPLETE,
        message="{subject} {detail}, so this is no working inference. {rescale}.",
        meaning="A constant suits only the input size that the model was exported at.",
        advice="Add `--rescale`.",
    ),
    "incomplete": Wording(
        Level.INCOMPLETE,
        message="{doubt}",
        meaning="In a diff or a saved baseline, one of the counts is incomplete.",
        advice="Do what the message says.",
    ),
    # What a count assumes
    "pinned-outputs": Wording(
        Level.NOTE,
        message=(
            "{subject} {detail}. The MACs are those of the network at this size, but the outputs "
            "are not. {rescale}."
        ),
        meaning=(
            "A constant suits only the exported size, but affects only the outputs. The MACs are "
            "right."
        ),
        advice="Add `--rescale`.",
        code="pinned-size",
    ),
    "stored-shape": Wording(
        Level.NOTE,
        message="{subject} has the output shape that the file states, though {detail}.",
        meaning=(
            "An operator's inputs do not give the shape that the file stores, so the stored shape"
            " is used."
        ),
        advice="Check that the model runs.",
    ),
    "costliest-branch": Wording(
        Level.NOTE,
        message="{subject} depends on the data, and is {detail}.",
        meaning="The data chooses a branch, and the costliest one is counted.",
        advice="Read the total as the worst case.",
    ),
    "compiled-layers": Wording(
        Level.NOTE,
        message=(
            "The layers on the {detail} are counted as Vela compiled them. Its rewrites can "
            "differ from the source model, so count that one too for a comparison."
        ),
        meaning="The layers on an Ethos-U are counted as Vela rewrote them.",
        advice="Count the source model too, for a comparison.",
    ),
    "assumed-loop": Wording(
        Level.NOTE,
        message="{subject} is assumed to run {detail}.",
        meaning="A loop is counted at the length that you gave.",
    ),
    "assumed-operator": Wording(
        Level.NOTE,
        message="Each uncounted {subject} is assumed to cost {detail} MACs.",
        meaning="An operator is counted at the cost that you gave.",
    ),
    "unused-assumption": Wording(
        Level.NOTE,
        message="The assumption for {operator} applies to no operator.",
        meaning="An `--assume` matches no operator.",
        advice="Check its spelling.",
    ),
    "placeholder-size": Wording(
        Level.NOTE,
        message="The file stores placeholder sizes. As in the runtime, {sizes}.{advice}",
        meaning=(
            "A language model stores placeholder sizes, which are replaced as the runtime does."
        ),
        advice="Give `--context` for another length.",
    ),
    "resized-context": Wording(
        Level.NOTE,
        message="The model is counted as if it had been exported with a context of {context:,}.",
        meaning="A language model is counted at another context length than it was exported with.",
        advice="Export it at that length before you ship it.",
    ),
    "unknown-decoder": Wording(
        Level.NOTE,
        message="This looks like a language model, but {problem}, so there is no cost per token.",
        meaning="The model looks like a language model, but its cache was not understood.",
        advice="Use the totals of each signature.",
    ),
    "rescaled": Wording(
        Level.NOTE,
        message=(
            "The figures rest on --rescale: the model is counted as if exported at {sizes}.{more}"
        ),
        meaning="The model is counted as if it had been exported at another size.",
        advice="Check any choice that the message names.",
    ),
    "quantized": Wording(
        Level.NOTE,
        message=(
            "These figures describe a model that has not been exported yet: this one, quantized "
            "to {mode}. Its accuracy has to be checked separately.{more}"
        ),
        meaning="The model is counted as if it had been quantized.",
        advice="Export it, and check its accuracy.",
    ),
    "not-exported": Wording(
        Level.NOTE,
        message=(
            "The rows for another precision or input size describe models that have not been "
            "exported yet. Their accuracy has to be checked separately."
        ),
        meaning="Some savings describe models that have not been exported.",
        advice="Export them, and check their accuracy.",
    ),
    "arena-at-stored-size": Wording(
        Level.NOTE,
        message=(
            "Some tensors have other sizes as it runs than the file stores. TFLite Micro goes by "
            "the stored ones, so it allocates this arena, but may then halt or compute garbage."
        ),
        meaning="Some tensors change size as the model runs, which TFLite Micro does not support.",
        advice="Export the model with fixed shapes.",
    ),
    "estimated": Wording(
        Level.NOTE,
        message=(
            "The total is not exact, because some work with no MACs depends on the data. The "
            "default convention leaves that work out."
        ),
        meaning="Some work, such as sorting, depends on the data.",
        advice="Use the default convention for an exact total.",
    ),
    "mostly-other-ops": Wording(
        Level.NOTE,
        message=(
            "Other operations ({others}) outnumber the FLOPs ({flops}), so the total misses most "
            "of the work. --convention all includes them."
        ),
        meaning="Most of the work is not multiply-accumulates, so the FLOPs understate it.",
        advice="Give `--convention all`.",
    ),
    "converter-subgraphs": Wording(
        Level.NOTE,
        message="The converter's log line adds up each subgraph once. This total counts what runs.",
        meaning="The total differs from the converter's log, which counts each subgraph once.",
    ),
    "mixed-precision": Wording(
        Level.NOTE,
        message="These operators compute in float, among integer layers: {operators}.",
        meaning="Some operators compute in float between integer layers.",
        advice="Replace them, if the chip needs integers throughout.",
    ),
    "needs-npu": Wording(
        Level.NOTE,
        message="Besides the core, the model needs an {npu} NPU, which it was compiled for.",
        meaning="The model was compiled for an NPU, which the named core does not include.",
        advice="Check that the chip has that NPU.",
    ),
    "cpu-fallback": Wording(
        Level.NOTE,
        message="These operators run on the CPU, and not on the NPU: {operators}.",
        meaning="Some operators run on the CPU and not on the NPU.",
        advice="Replace them with ones that Vela supports.",
    ),
    "linked-model": Wording(
        Level.NOTE,
        message=(
            "A firmware image does not say where its model ends, so the file size is a lower bound."
        ),
        meaning="The model is inside a firmware image, so its size is a lower bound.",
        advice="Count the `.tflite` file for its size.",
    ),
    "short-weights": Wording(
        Level.NOTE,
        message=(
            "The file holds too few bytes for {constants}, such as {name!r}, so a runtime will "
            "refuse it. The count goes by the shapes."
        ),
        meaning="The file has too few bytes for some constants.",
        advice="Export the model again.",
    ),
    "missing-weights": Wording(
        Level.NOTE,
        message=(
            "The file holds no data for {constants}. They count as parameters, but add no weight "
            "bytes."
        ),
        meaning="The weights were stripped from the file.",
        advice="Use the file that ships for its size.",
    ),
    "unread-weights": Wording(
        Level.NOTE,
        message=(
            "The nonzero MACs leave out {operators}, whose weights are not plain stored tensors "
            "of this file."
        ),
        meaning="`--zeros` could not read some weights.",
        advice="Read the nonzero MACs as a lower bound.",
    ),
    "uncounted-signature": Wording(
        Level.NOTE,
        message="Signature {name!r} is not counted, nor are its parameters: {error}.",
        meaning="Another signature of the model could not be counted.",
        advice="Give `--signature` to see its error.",
    ),
    # Measured time
    "measured": Wording(
        Level.NOTE,
        message=(
            "The times are the mean of {runs} on {processor}, with {runtime} and {threads}. Other"
            " devices differ. A step of less than a microsecond counts as 0."
        ),
        meaning="It says on what device and runtime the times were measured.",
    ),
    "off-delegate": Wording(
        Level.NOTE,
        message="{count} fell off the delegate, for {time} or {share} of the time: {operators}.",
        meaning="Some operators ran outside the delegate, and took a notable share of the time.",
        advice="Replace them with ones that the delegate takes.",
    ),
    "slow-operator": Wording(
        Level.NOTE,
        message="{operator} takes {share} of the time, {why}.",
        meaning="An operator takes much more of the time than of the FLOPs.",
        advice="Look at that operator first.",
    ),
    # Comparisons and checks
    "different-inputs": Wording(
        Level.NOTE,
        message="The inputs differ: {old} before, {new} now.",
        meaning="The two models were counted at different input shapes.",
        advice="Give `--input-shape` to compare like with like.",
    ),
    "different-signatures": Wording(
        Level.NOTE,
        message="The signatures differ: {old!r} before, {new!r} now.",
        meaning="The signatures that are compared have different names.",
        advice="Give `--signature` to choose.",
    ),
    "different-assumptions": Wording(
        Level.NOTE,
        message="The two counts rest on different assumptions.",
        meaning="The two counts used different `--assume` or `--loop-iterations`.",
        advice="Count both with the same.",
    ),
    "other-signatures": Wording(
        Level.NOTE,
        message="Not compared: {names}.",
        meaning="Some signatures are in only one of the models.",
    ),
    "totals-only": Wording(
        Level.NOTE,
        message="The saved report has no rows for this signature.",
        meaning="A saved report has no rows for this signature, so no operators are compared.",
        advice="Save the report with that `--signature`.",
    ),
    "saved-settings": Wording(
        Level.NOTE,
        message="The report of {model} keeps the signature and sizes that it was saved with.",
        meaning="A saved report cannot be counted again at the sizes that you gave.",
        advice="Compare with the model itself.",
    ),
    "merge-base": Wording(
        Level.NOTE,
        message="{baseline} stands for its merge base with HEAD, commit {commit}.",
        meaning="A branch as a baseline stands for its merge base with HEAD.",
        advice="Name a commit for the branch's tip.",
    ),
    "baseline-inputs": Wording(
        Level.NOTE,
        message="The increase is at the baseline's input size.",
        meaning="Growth is measured at the saved baseline's input size, and not at the budget's.",
        advice="Save the baseline again.",
    ),
    "baseline-not-saved": Wording(
        Level.NOTE,
        message="{path} was not saved, because not every model could be counted.",
        meaning="`--save-baseline` wrote nothing, because a model could not be counted.",
        advice="Repair or exclude that model.",
    ),
    "would-fit": Wording(
        Level.NOTE,
        message="{advice} See `tflops savings`.",
        meaning="It names a change with which the model would be within its limits.",
        advice="Run `tflops savings`.",
    ),
    "per-second": Wording(
        Level.NOTE,
        message="At {rate:g} inferences a second, {limit} a second leave {each} for each.",
        meaning="A limit per second was divided by the rate.",
    ),
    "accepted": Wording(
        Level.NOTE,
        message="Its growth is approved, because its SHA-256 begins with {digits}.",
        meaning="The model's growth is approved by `accept`.",
    ),
    "untracked": Wording(
        Level.NOTE,
        message="Git does not track {count}, not checked: {names}.",
        meaning="With `--tracked`, some models were left out.",
        advice="Add them to git to have them checked.",
    ),
    # How a model could cost less
    "foldable": Wording(
        Level.HINT,
        message="{operators} could fold into {layer}, to save {savings}.",
        meaning="A constant scale or shift could fold into the layer before it.",
        advice="Fold it before you export.",
    ),
    "attention-mask": Wording(
        Level.HINT,
        message=(
            "A constant attention mask takes {size} of the file, and is not counted as "
            "parameters. An export that takes the mask as an input saves those bytes."
        ),
        meaning="A constant attention mask takes a notable part of the file.",
        advice="Export with the mask as an input.",
    ),
    # Details
    "open-batch": Wording(
        Level.DETAIL,
        message="The open batch axis counts as 1; {advice}.",
        meaning="An open batch axis counts as 1.",
        advice="Give `--batch` for another size.",
    ),
    "stale-shapes": Wording(
        Level.DETAIL,
        message=(
            "At the {whose} input size, the stored shapes of {tensors} do not hold. The count "
            "uses inferred shapes."
        ),
        meaning="The shapes in the file do not hold at this input size, so inferred ones are used.",
    ),
    "hidden-weights": Wording(
        Level.DETAIL,
        message="The parameters inside compiled operators are not counted.",
        meaning="The parameters inside compiled operators are not counted.",
        advice="Count the model from before it was compiled.",
    ),
    "vanished-model": Wording(
        Level.DETAIL,
        message="{model} is in the baseline, but is gone now.",
        meaning="A model or a signature is only in the baseline.",
    ),
}
