"""Generate whole programs, and hold every figure of tflops to them.

Each program is written three times: as a model, as a numpy twin that counts while it runs on real
data, and as the flat model of `unrolled.py`. LiteRT confirms that the model and the twin give the
same outputs. `faults_in` has the properties. All numbers are small integers, so that both sides
round alike. Each seed also makes a network of `layers.py`, with convolutions, recurrent cells and
quantized layers, whose peak and moved bytes must match exactly.
"""

import random
from concurrent.futures.process import BrokenProcessPool

import numpy as np

import tflops
from support import layers
from support.blocks import ROWS, SQUARE, WIDTH, Block, Machine
from support.builder import Model
from support.runtimes import litert_outputs
from support.unrolled import TooLong, Unrolled

LONG_INPUT = 16_040
SQUARE_BYTES = 4 * WIDTH * WIDTH


class Program:
    def __init__(self, seed, keeps_float16=True):
        self.draw = draw = random.Random(seed)
        self.model, self.keeps_float16 = Model(), keeps_float16
        self.reads_data, self.has_variables = draw.random() < 0.5, draw.random() < 0.25
        # The first size is the one to count at, if the user gives it.
        self.lengths = [draw.choice([1, 2, 7, 40]), draw.choice([3, 9, LONG_INPUT]), 1]
        self.input_form = draw.choice(["fixed", "fixed", "given", "open", "open batch"])
        self.restores, self.has_list = draw.random() < 0.3, draw.random() < 0.1
        self.generates = self.must_be_complete and draw.random() < 0.25
        self.main = main = Block(self, depth=0)
        x = main.g.input(self.input_shape(self.lengths[0] if self.input_form == "fixed" else -1))
        main.tables.append(main.op("RESHAPE", [x, main.constant(ROWS)], np.reshape))
        self.initializer = self.add_variables() if self.has_variables or self.restores else None
        self.add_handed_on()
        main.fill_with(draw.randint(2, 5))
        main.tables = main.tables[-1:]
        main.dense()
        if self.has_variables:  # so that it is state, whichever branches run
            main.write("table")
        main.g.returns(main.tables[-1], main.plus(main.number(), 0))
        if self.restores:
            self.add_signatures()

    def add_variables(self):
        initializer = Block(self, depth=1)
        initializer.write("table", initializer.some_rows(2))
        initializer.write("number", initializer.constant(3))
        initializer.write("first", initializer.square())
        initializer.write("second", initializer.square("float16"))
        initializer.write("long", initializer.some_rows(5))
        initializer.g.returns()
        self.main.g.connect("CALL_ONCE", [], [], initSubgraphIndex=initializer.g.index)
        if (
            self.has_variables and not self.reads_data
        ):  # what an earlier inference left would be data too
            self.main.write("table")
            self.main.write("number")
        return initializer

    def add_handed_on(self):
        main = self.main
        if self.draw.random() < 0.6:
            main.handed["weights"] = main.new_weights()
        if self.restores:
            main.handed["handle"] = main.weights_handle()
        if self.has_list:
            sizes = [main.constant([WIDTH]), main.constant(-1)]
            main.on_a_list("EmptyTensorList", sizes, lambda *_: ())

    def add_signatures(self):
        """One that shares the weights, and one that overwrites them as a checkpoint would."""
        other, restore = Block(self, depth=0), Block(self, depth=0)
        for block in (other, restore):
            block.g.connect("CALL_ONCE", [], [], initSubgraphIndex=self.initializer.g.index)
        weights = other.value_of(other.handle("first"), SQUARE)
        other.g.like("FULLY_CONNECTED", other.g.input((1, WIDTH)), weights, -1)
        restore.write("first", restore.g.input(SQUARE))
        for name, block in {
            "serving_default": self.main,
            "other": other,
            "restore": restore,
        }.items():
            self.model.signature(name, block.g)

    def statements(self, depth):
        chosen = ["dense", "dense", "grow", "grow_now_and_then", "shrink", "window", "pool", "fill"]
        chosen += ["length", "compute"]
        chosen += ["loop", "loop", "branch", "composite"] * (2 - depth)
        chosen += ["read_a_part"] * self.restores + ["push", "push", "stack"] * self.has_list
        chosen += ["select", "measure"] if self.reads_data else []
        return chosen + (["read", "write"] * 2 if self.has_variables else [])

    def input_shape(self, length):
        return (length, WIDTH) if self.input_form == "open batch" else (1, length, WIDTH)

    @property
    def keywords(self):
        shape = self.input_shape(self.lengths[0])
        return {
            "input_shapes": shape if self.input_form == "given" else None,
            "loop_iterations": 448 if self.generates else None,
        }

    @property
    def must_be_complete(self):
        return not self.reads_data and self.input_form in ("fixed", "given")

    def inputs(self):
        """Three that the count speaks of. With no flag, an open batch is counted at 1."""
        lengths = {"open": self.lengths, "open batch": [1] * 3}.get(
            self.input_form, self.lengths[:1] * 3
        )
        source = np.random.default_rng(self.draw.randrange(2**32))
        return [
            source.integers(low, 3, self.input_shape(n)).astype("float32")
            for n, low in zip(lengths, (-3, 1, -1), strict=True)
        ]

    def run(self, inputs):
        """The twin's outputs and records, for one inference after another."""
        machine = Machine()
        if self.initializer:
            self.initializer.run(machine)
        for x in inputs:
            machine = Machine(machine.variables)
            yield self.main.run(machine, x), machine


def confirmation(model, inputs, expected):
    try:
        seen = litert_outputs(model, inputs)
    except (RuntimeError, ValueError, BrokenProcessPool):
        return "refused by LiteRT"
    pairs = (pair for runs in zip(seen, expected, strict=True) for pair in zip(*runs, strict=True))
    agree = all(a.size == b.size and np.array_equal(a.ravel(), b.ravel()) for a, b in pairs)
    return "confirmed by LiteRT" if agree else "unlike in LiteRT"


def trial(seed):
    """What became of a program, and what is wrong with its figures."""
    program = Program(seed)
    model, inputs = program.model.build(), program.inputs()
    outputs, records = zip(*program.run(inputs), strict=True)
    report = tflops.analyze(model, **program.keywords)
    try:
        flat = Unrolled(program.model, records[0].decisions)
    except TooLong:
        flat = None
    faults = [*wrong_work(program, report, records), *wrong_state(program, report, records, flat)]
    faults += layers.trial(seed)[1]
    if flat:
        faults += wrong_beside(program, report, flat)
        faults += wrong_preparation(seed, program, report, flat)
    if (peak := report.totals.peak_activation_bytes) and peak != sum(
        each.bytes for each in report.memory.peak_tensors
    ):
        faults.append(f"peak_tensors: they do not sum to {peak}")
    if program.restores:
        faults += wrong_signatures(model, report)
    outcome = (
        "bounded" if is_bounded(report) else "exact" if report.totals.complete else "incomplete"
    )
    written = (
        "too long to unroll" if not flat else "unrolled whole" if flat.is_whole else "unrolled"
    )
    return [outcome, written, confirmation(model, inputs, outputs)], faults


def is_bounded(report):
    return report.totals.complete and "costliest-branch" in [note.code for note in report.notes]


def exact(report, figure):
    """Also for a release that lacks the figure."""
    is_exact = getattr(getattr(report, "certainty", None), figure, None) == "exact"
    return getattr(report.totals, figure) if is_exact else None


def wrong_work(program, report, records):
    """A complete count is the twin's on every input, or at least that with a costliest branch."""
    macs, counts = report.totals.macs, [each.macs for each in records]
    is_bound, is_complete = is_bounded(report), report.totals.complete
    if is_complete and (macs < max(counts) if is_bound else {macs} != set(counts)):
        yield f"wrong: tflops counts {macs}, and the twin {counts}"
    elif program.must_be_complete and (is_bound or not is_complete):
        yield f"needlessly unsure: {[note.message for note in report.notes]}"


def wrong_state(program, report, records, flat):
    state, held = exact(report, "state_bytes"), max(sum(each.held.values()) for each in records)
    is_settled = program.must_be_complete and flat and flat.is_whole
    if state is not None and (state < held or (is_settled and state != held)):
        yield f"state_bytes: {state}, and the twin holds {held}"


def wrong_beside(program, report, flat):
    """Parameters agree, except that the flat model lacks those of the code that did not run.

    Calls and variables copy tensors, and hide from the count that a tensor is constant. So the
    peak and the moved bytes may be higher than the flat model's, and are never lower.
    """
    other = tflops.analyze(flat.build(), **program.keywords)
    for figure in ("params", "peak_activation_bytes", "moved_bytes"):
        first, second = exact(report, figure), exact(other, figure)
        must_agree = figure == "params" and flat.is_whole
        if None not in (first, second) and (first < second or (must_agree and first != second)):
            yield f"{figure}: {first}, and {second} when it is unrolled"


def wrong_preparation(seed, program, report, flat):
    """Each float16 matrix that an inference reads is expanded once."""
    if flat.is_whole and flat.expanded:
        wide = tflops.analyze(Program(seed, keeps_float16=False).model.build(), **program.keywords)
        first, second = exact(report, "prepared_bytes"), exact(wide, "prepared_bytes")
        if None not in (first, second) and first - second != SQUARE_BYTES * len(flat.expanded):
            yield f"prepared_bytes: {first}, and {second} with float32 weights"


def wrong_signatures(model, report):
    if report.model_params is None:
        return
    params, square = tflops.analyze(model, signature="other").totals.params, WIDTH * WIDTH
    if params != square or report.model_params - report.totals.params not in (0, square):
        yield f"shared params: {params} in the other signature, and {report.model_params} in all"
