"""Small things that any program must get right."""

import gzip
import subprocess
import sys
from random import Random

import numpy as np
import pytest

import tflops
from support import codes
from support.builder import Model, graph, mlp
from support.command import COMMAND, run
from support.packing import zipped
from tflops.base.text import decode
from tflops.base.units import format_count
from tflops.reading.data import InMemory
from tflops.saved.scans import rows_in
from tflops.sources.sniff import HEAD_BYTES, Form, form_of


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_a_budget_file_in_any_encoding(encoding, write):
    write("modèle.tflite", mlp(4, 8))
    write(
        "tflops.toml",
        '# café\r\n[[budget]]\r\npath = "modèle.tflite"\r\nmax-macs = 32\r\n'.encode(encoding),
    )
    assert tflops.check()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("first, last", ["一龠", "가힠", "Ая", "Àÿ", "กฮ", "😀🙀"])
def test_no_name_changes_how_a_unicode_file_is_read(encoding, first, last):
    random = Random(first)
    for length in [1, 2, 3, 4, 5] * 8:
        name = "".join(chr(random.randint(ord(first), ord(last))) for _ in range(length))
        for text in (f'[[budget]]\npath = "{name}.tflite"\n', f"path,flops\n{name}.tflite,64\n"):
            assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "text",
    [
        "a ~{x~} b\n",
        "# coding: latin-1\n晨\n",
        "\x1b[32mé\x1b[0m\n" * 20,
        "a,1\n" * 10**5 + "晨",
        "\x1b[32me\x1b[0m\n" * 20,
        "a +AOk- b\n",
        "",
    ],
    ids=["escapes", "declaration", "colours", "late", "plain colours", "utf-7", "empty"],
)
def test_utf_8_that_looks_like_something_else(text):
    assert decode(text.encode()) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_every_line_end_reads_as_one(encoding):
    assert decode("größe\r\n\r\nb\rc\n".encode(encoding)) == "größe\n\nb\nc\n"


@pytest.mark.parametrize("encoding, name", [("utf-8", "晨枯莱醋"), ("cp1252", "größe_señal")])
def test_a_saved_scan_keeps_a_name_that_is_not_ascii(encoding, name, write):
    model = write(f"{name}.tflite", mlp(4, 8))
    saved = run("scan", model, "--format", "csv").stdout.encode(encoding)
    assert [row.model for row in rows_in(InMemory(saved))] == [model]


def test_wide_characters_keep_a_table_aligned(write):
    lines = run(
        "scan", write("模型.tflite", mlp(4, 8)), write("abcd.tflite", mlp(4, 8))
    ).stdout.splitlines()
    assert lines[1].replace("模型", "abcd") == lines[2]


def test_rounding_carries_into_the_next_prefix():
    assert list(map(format_count, (999_949, 999_999, 99_999, 999))) == [
        "999.9 k",
        "1.000 M",
        "100.0 k",
        "999",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_writing_to_dev_stdout_keeps_a_log(write):
    with open(write("log", "earlier\n"), "a") as log:
        subprocess.run(
            [*COMMAND, write("m", mlp(4, 8)), "-o", "/dev/stdout"], stdout=log, check=True
        )
    with open("log") as log:
        assert log.read().startswith("earlier\nm ")


def test_a_python_without_lzma_and_bz2(write):
    without = (
        "import sys; sys.modules.update(lzma=None, bz2=None); import tflops.cli as c; c.main()"
    )

    def shown(name, data):
        return subprocess.run(
            [sys.executable, "-c", without, write(name, data)], capture_output=True, text=True
        )

    assert shown("m.task", zipped({"m.tflite": mlp(4, 8)})).returncode == 0
    assert "lacks the lzma module" in shown("m.xz", b"\xfd7zXZ\0" + bytes(64)).stderr


def test_a_missing_argument_is_reported():
    done = run("diff", "only-one")
    assert (done.returncode, "Missing argument" in done.stderr) == (2, True)


def test_streams_longer_than_four_mebibytes(write):
    g = graph()
    weights = np.random.default_rng(0).random((1200, 1200))
    g.op("FULLY_CONNECTED", [g.input((1, 1200)), g.constant(weights, "float32")], (1, 1200))
    model = g.build()
    assert tflops.analyze(write("m.gz", gzip.compress(model, 1))).totals.macs == 1200**2
    assert run("-", "-f", "json", stdin=model).json["totals"]["file_bytes"] == len(model)


@pytest.mark.parametrize("damage", ["tensor", "opcode", "subgraph", "recursion"])
def test_one_damaged_signature_leaves_the_others(damage):
    model = Model()
    for name in "ab":
        g = model.graph()
        x = g.dense(g.input((1, 4)), 4)
        model.signature(name, g)
    if damage == "tensor":
        g.table.operators[0].inputs[0] = 99
    elif damage == "opcode":
        g.table.operators[0].opcodeIndex = 99
    elif damage == "subgraph":
        model.table.signatureDefs[1].subgraphIndex = 99
    else:
        g.like("STABLEHLO_COMPOSITE", x, name="again", decompositionSubgraphIndex=1)
    report = tflops.analyze(model.build(), signature="a")
    assert (report.totals.macs, report.totals.complete) == (16, True)
    assert (report.signatures[1].complete, codes(report)) == (False, ["uncounted-signature"])
    with pytest.raises(tflops.TflopsError):
        tflops.analyze(model.build(), signature="b")


def test_a_binary_that_is_mostly_zeros_is_not_searched_as_text():
    assert form_of(b"\x7fELF".ljust(HEAD_BYTES, b"\0")) is Form.OTHER
    assert form_of(("x" * HEAD_BYTES).encode("utf-32")[:HEAD_BYTES]) is Form.TEXT


def test_a_path_that_a_code_page_garbles_names_the_encoding(write):
    write("модели/сеть.tflite", mlp(4, 8))
    text = '[[budget]]\npath = "модели/сеть.tflite"\nmax-macs = 32\n'
    write("tflops.toml", text.encode("cp1251"))
    done = run("check")
    assert done.refused("not in UTF-8", "read as cp1252")


def test_a_fault_of_our_own_does_not_read_as_over_budget(write):
    broken = "import tflops.cli as c, tflops.cli.show_model as s; s.output_for = None; c.main()"
    command = [sys.executable, "-c", broken, write("m", mlp(4, 8))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "a fault in tflops" in done.stderr
