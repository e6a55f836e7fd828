"""Feed mutated input to every parser: `python tests/fuzz.py [CASES] [FIRST_SEED]`.

A case passes if it gives a result or a `TflopsError` within 30 seconds, under a memory cap.
Only a loop that is followed to the bound on visits takes more than a second or two.
Each case follows from its seed alone, so `python tests/fuzz.py 1 SEED` repeats it.
"""

import json
import multiprocessing
import os
import random
import resource
import signal
import struct
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, suppress
from functools import cache

import numpy as np
from ai_edge_litert import schema_py_generated as schema

import tflops
from support import RELEASED, ROOT, c_array, fixture
from support.builder import graph, mlp
from support.faults import raw_faults
from support.logs import delegated_run, micro_run
from support.models import (
    external_weights,
)
from support.mutants import (
    EDGES,
    SMALL,
    any_model,
    language_models,
    mutant,
    networks,
    npu_model,
    scramble_options,
)
from support.packing import WRAPPINGS, intel_hex, litertlm, uf2
from tflops.base.targets import TARGETS as CHIPS
from tflops.base.units import parse_percent, parse_quantity, parse_rate, parse_shape
from tflops.base.urls import without_secrets
from tflops.budget.config import parse_config
from tflops.ops import RULES
from tflops.reading.data import InMemory
from tflops.reading.model import read_model
from tflops.render import diff as render_diff
from tflops.render import report as render_report
from tflops.render.layout import Style, for_terminal
from tflops.render.other_tools import classic
from tflops.render.page.model import report_page
from tflops.results.scan_row import COLUMNS
from tflops.saved.data import as_csv, as_json, as_jsonl
from tflops.sources.members import split_address
from tflops.sources.paged import Paged
from tflops.sources.paths import is_glob
from tflops.sources.remote.pages import RemotePages
from tflops.sources.remote.web import links_in

SECONDS, MEMORY = 30, 2**31
TYPES = ["float32", "int32", "int32", "int32", "int64", "bool", "int16", "float16"]
UNIONS = (schema.BuiltinOptions, schema.BuiltinOptions2)


@cache
def bundle():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        return litertlm(("EMBEDDER", external_weights().build(), bytes(96)))


@cache
def structure_of(data):
    """Where the small words are: offsets, lengths, indices and sizes, rather than weights."""
    words = np.frombuffer(data[: len(data) // 4 * 4], "<i4").astype(np.int64)
    return (4 * np.flatnonzero((abs(words) < 2**21) & (words != 0))).tolist() or [0]


def mutated_bytes(draw, data):
    places, result = structure_of(data), bytearray(data)
    for _ in range(draw.choice([1, 1, 2, 3, 8])):
        at = draw.choice(places)
        old = struct.unpack_from("<i", result, at)[0]
        if draw.random() < 0.3:
            result[draw.choice([at + draw.randrange(4), draw.randrange(len(data))])] = (
                draw.randrange(256)
            )
        else:
            new = draw.choice(
                [draw.choice(EDGES), old + draw.choice([-4, -1, 1, 4]), len(data) - at]
            )
            struct.pack_into("<I", result, at, new % 2**32)
    return bytes(result[: draw.randrange(len(data))] if draw.random() < 0.03 else result)


def mutated_text(draw, text):
    pieces = [
        *"{}[](),.;=x-_e%\"'\\/* \n0179\0²٣",
        "/*",
        "//",
        "0x",
        "9" * 5000,
        "1e99",
        "[" * 2000,
    ]
    for _ in range(draw.randint(1, 4)):
        at = draw.randrange(len(text) + 1)
        text = text[:at] + draw.choice(["", *pieces]) + text[at + draw.choice([0, 0, 1, 9]) :]
    return text


@cache
def option_tables(name):
    """The options that suit an operator by name, or else all."""
    found = [
        (i, kind)
        for i, union in enumerate(UNIONS)
        for kind in vars(union)
        if kind.endswith("Options")
    ]
    return [each for each in found if each[1].upper() == name.replace("_", "") + "OPTIONS"] or found


def random_operators(draw):
    g, numbers = graph(), draw.choice([SMALL, SMALL, EDGES])

    def shape():
        return [
            max(-1, size)
            for size in draw.choices(numbers, k=draw.choice([0, 1, 1, 2, 2, 3, 4, 4, 5]))
        ]

    def operand():
        if draw.random() < 0.5:
            return g.input(shape(), draw.choice(TYPES))
        values = np.array(draw.choices(numbers, k=draw.choice([0, 1, 1, 2, 3, 4, 8])))
        values = values.reshape(
            draw.choice([(), (1,)]) if values.size == 1 else draw.choice([(-1,), (1, values.size)])
        )
        with np.errstate(all="ignore"):
            return g.constant(values.astype(dtype := draw.choice(TYPES)), dtype)

    made = []
    for name in draw.choices(sorted(RULES), k=draw.randint(1, 3)):
        pool = [*made, *(operand() for _ in range(3)), *[-1] * (draw.random() < 0.1)]
        inputs = draw.choices(pool, k=draw.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 24, 48]))
        outputs = [
            g.tensor(shape(), draw.choice(TYPES)) for _ in range(draw.choice([0, 1, 1, 1, 1, 2]))
        ]
        made += g.connect(name, inputs, outputs, custom=draw.randbytes(draw.choice([0, 12, 24])))
        union, kind = draw.choice(option_tables(name))
        scramble_options(draw, options := getattr(schema, kind + "T")(), numbers)
        suffix = ("", "2")[union]
        setattr(g.table.operators[-1], f"builtinOptions{suffix}Type", getattr(UNIONS[union], kind))
        setattr(g.table.operators[-1], f"builtinOptions{suffix}", options)
    body = g.model.graph()
    body.like("ADD", body.input(), body.input())
    return g.build()


@cache
def saved(name):
    return json.dumps(tflops.analyze(fixture(name)).to_dict())


def mutated_report(draw):
    text = saved(draw.choice(["cnn", "branch", "two_signatures", "norms"]))
    if draw.random() < 0.3:
        return mutated_text(draw, text)
    node = document = json.loads(text)
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (node[key] and isinstance(node[key], dict | list)) or draw.random() < 0.2:
            node[key] = draw.choice([None, True, "x", [], {}, [[]], 1.5, 1e300, 10**90, *EDGES])
            return json.dumps(document)
        node = node[key]


@cache
def saved_scans():
    with chdir(ROOT / "fixtures"):
        rows = [row.to_dict() for row in tflops.scan("branch.tflite", "two_signatures.tflite")]
    return ["".join(as_csv(rows, COLUMNS)), "".join(as_jsonl(rows)), as_json(rows)]


@cache
def c_sources():
    model = mlp(2, 2)
    literal = "".join(f"\\x{byte:02x}" for byte in model)
    words = ", ".join(f"{word:#x}u" for word in np.frombuffer(model, "<u4").tolist())
    return [
        c_array(model),
        f"#if 0\n{c_array(model)}#else\n{c_array(model)}#endif\n",
        f'const char model[] = "{literal}";',
        f"const uint32_t model[] = {{{words}}};",
    ]


def count(draw, data, **given):
    choices = [
        {},
        {},
        {"batch": draw.choice([2, 2**31 - 1])},
        {"batch": 3, "rescale": True},
        {"loop_iterations": 10**9},
        {"target": draw.choice(sorted(CHIPS))},
        {"zeros": True, "rate": "30ms"},
    ]
    flags = given or draw.choice(choices)
    # To follow every endless loop to the usual bound would take half of the whole run.
    visits = None if draw.random() < 0.05 else 2000
    report = tflops.analyze(data, convention="all", max_visits=visits, **flags)
    if report.certainty.moved_bytes == "exact":
        assert report.totals.moved_bytes == sum(row.moved_bytes for row in report.ops)
    assert report.figure("flops").counted == sum(row.flops or 0 for row in report.ops)
    if not report.hides_weights:
        assert report.figure("params").counted == sum(row.params for row in report.ops)
    assert all(min(row.cost) >= 0 for row in report.ops)
    if draw.random() < 0.1:
        assert tflops.load_report(json.dumps(report.to_dict()).encode()) == report
        for_terminal(
            render_report.parts(report, render_report.ReportView(), Style(wide=True)), Style()
        )
        report_page(report, render_report.ReportView(), Style())
        classic(report)


def read_as_if_hosted(draw, data):
    """At any offset in a hosted file, a model reads as it does in memory."""
    padding = bytes(draw.randrange(300))
    whole = padding + data
    pages = RemotePages(lambda spans: [whole[a:b] for a, b in spans], len(whole))

    def outcome(source):
        try:
            return repr(read_model(source))
        except tflops.TflopsError:  # of several faults, either may be met first
            return None

    assert outcome(Paged(pages).part(len(padding), len(data))) == outcome(InMemory(data))


def count_at_a_context(draw, data):
    count(draw, data, context=draw.choice([1, 8, 100, 2**31 - 1]))


def rescale_a_network(draw, data):
    sides = draw.choices([1, 3, 7, 16, 33, 2**31 - 1], k=2)
    shape = draw.choice([(draw.choice([1, 2]), *sides, 3), (1, 3, *sides)])
    count(draw, data, input_shapes={"t0": shape}, rescale=draw.random() < 0.8)


def check_against_a_scan(_, text):
    with chdir(ROOT / "fixtures"):
        str(tflops.check("branch.tflite", baseline=text.encode(), max_increase="macs=5%"))


def sweep(_, text):
    tflops.sweep(mlp(2, 2), batch="N", sizes=text)


def split_url(_, text):
    is_glob(split_address(without_secrets(text))[0])


def compare(_, text):
    data = text.encode()
    for_terminal(render_diff.parts(tflops.diff(data, fixture("branch")), None, Style()), Style())
    tflops.check(fixture("two_signatures"), baseline=data, max_increase="5%", convention="bias")


def mutated_log(draw):
    model, log, *_ = draw.choice([delegated_run, micro_run])(draw)
    lines = log.splitlines(keepends=True)
    if draw.random() < 0.5:
        lines.insert(
            draw.randrange(len(lines)), lines.pop(draw.randrange(len(lines))) * draw.randrange(3)
        )
    is_other = draw.random() < 0.2
    return mutant(draw) if is_other else model, mutated_text(draw, "".join(lines))


def read_a_log(_, given):
    report = tflops.analyze(given[0], profile=given[1].encode(), max_visits=2000)
    assert tflops.load_report(json.dumps(report.to_dict(), allow_nan=False).encode()) == report
    assert str(report) and report_page(report, render_report.ReportView(), Style())


def mutated_firmware(draw):
    image = bytes(40) + mlp(2, 2) + b"TFL3" + mlp(3, 3)
    if draw.random() < 0.6:
        return mutated_bytes(draw, draw.choice([b"\x7fELF" + image, uf2(image)]))
    if draw.random() < 0.5:
        return intel_hex(mutated_bytes(draw, image)).encode()
    return mutated_text(draw, intel_hex(image)).encode()


def scan_a_file(draw, data):
    columns = draw.choice([None, "flops", "precision,arena_head_bytes,certainty"])
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        assert all(row.error or row.certainty for row in tflops.scan(file.name, columns=columns))


def mutated_page(draw):
    page = """<!doctype html><base href="//[::1]/a/"><![CDATA[x]]><a href=b.tflite?x=1&amp;y>
    <!-- <a href="c"> --><A HREF='http://me@[::1]:8/a/%2e/d&#39;/'><script>"<a"</script>"""
    return mutated_text(draw, page)


def follow_links(_, page):
    assert all(link.parts is not None for link in links_in(page, "http://[::1]/"))


def parse(draw, text):
    draw.choice(
        [parse_shape, parse_rate, parse_percent, lambda given: parse_quantity(given, "bytes")]
    )(text)


def configure(_, text):
    parse_config(text.encode(), "tflops.toml")


# Weight, how to make an input, and what to do with it.
TARGETS = [
    (62, lambda draw: mutated_bytes(draw, any_model(draw)), count),
    (3, lambda draw: mutated_bytes(draw, any_model(draw)), read_as_if_hosted),
    (3, mutant, count),
    (18, random_operators, count),
    (3, lambda draw: mutated_bytes(draw, bundle()), count),
    (3, lambda draw: mutated_bytes(draw, draw.choice(list(WRAPPINGS.values()))), count),
    (4, lambda draw: mutated_text(draw, draw.choice(c_sources())).encode(), count),
    (4, lambda draw: mutated_bytes(draw, npu_model()), count),
    (1, lambda draw: mutated_bytes(draw, draw.choice(language_models())), count_at_a_context),
    (4, lambda draw: mutated_bytes(draw, draw.choice(networks())), rescale_a_network),
    (3, lambda draw: mutated_text(draw, draw.choice(saved_scans())), check_against_a_scan),
    (1, lambda draw: mutated_text(draw, draw.choice(["1,2,4", "2..6:2"])), sweep),
    (1, lambda draw: mutated_text(draw, "https://me:word@[::1]:8/*.zip?sig=1::net"), split_url),
    (4, mutated_report, compare),
    (6, mutated_log, read_a_log),
    (4, mutated_firmware, scan_a_file),
    (3, lambda draw: mutated_bytes(draw, any_model(draw)), scan_a_file),
    (2, mutated_page, follow_links),
    (
        4,
        lambda draw: mutated_text(
            draw, draw.choice(["1.5 MiB", "5%", "[1, 8]", "6e8", "1x2", "10ms"])
        ),
        parse,
    ),
    (
        2,
        lambda draw: mutated_text(draw, draw.choice(sorted(RELEASED.glob("*.toml"))).read_text()),
        configure,
    ),
]


def run_case(seed):
    """The processor seconds that a case took, and what went wrong, if anything."""
    draw = random.Random(seed)
    ((_, make, use),) = draw.choices(TARGETS, [weight for weight, *_ in TARGETS])
    given = None
    while given is None:
        with suppress(TypeError, OverflowError, struct.error):  # a value that its field cannot hold
            given = make(draw)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 2 * SECONDS)
    try:
        with suppress(tflops.TflopsError), warnings.catch_warnings(action="error"), raw_faults():
            use(draw, given)
    except Exception:
        return 0, f"seed {seed}: {traceback.format_exc(limit=-3)}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start, None


def confine():
    def hang(*_):
        raise RuntimeError("it hangs")

    signal.signal(signal.SIGPROF, hang)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


def main(cases=200_000, first=0):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    seeds = range(first, first + cases)
    with multiprocessing.get_context("spawn").Pool(initializer=confine) as pool:
        faults, slowest = 0, (0, first)
        for seed, (seconds, fault) in enumerate(pool.imap(run_case, seeds, chunksize=100), first):
            faults, slowest = faults + bool(fault), max(slowest, (seconds, seed))
            if fault or (seed - first + 1) % 50_000 == 0:
                print(fault or f"{seed - first + 1:,} cases so far", flush=True)
    slowest, seed = slowest
    print(f"{cases} cases, {faults} faults, slowest {slowest:.2f} s (seed {seed})")
    return 1 if faults else 2 if slowest > SECONDS else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
