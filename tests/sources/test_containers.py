"""Models inside archives, bundles, C arrays and pipes."""

import gzip
import os
import zipfile

import pytest

import tflops
from support import c_array
from support.command import run
from support.models import external_weights
from support.packing import LARGE, SMALL, WRAPPINGS, litertlm, tarred, zipped


def found(path):
    return {row.model: row.error or row.macs for row in tflops.scan(path)}


@pytest.mark.parametrize("kind", WRAPPINGS)
def test_containers_are_told_by_content(kind, write):
    assert tflops.analyze(write("file", WRAPPINGS[kind])).totals.macs == 32
    assert run("-", "-f", "json", stdin=WRAPPINGS[kind]).json["totals"]["macs"] == 32


def test_the_names_that_scan_prints_work_as_arguments(write):
    app = write("app.apk", zipped({"a.task": zipped({"net": SMALL}), "b.tflite": LARGE}))
    assert found(app) == {"app.apk::a.task::net": 32, "app.apk::b.tflite": 81}
    assert run(app).refused(*found(app))
    assert run("diff", *found(app), "-f", "json").json["totals"]["macs"]["change"] == 49
    assert run("app.apk::c.tflite").refused("no such model", "app.apk::b.tflite")
    checks = [run("check", name, "--max-macs", 32).returncode for name in (app, *found(app))]
    assert checks == [1, 0, 1]


def test_standard_input_with_a_pool():
    assert run("scan", "-", "--jobs", 2, "-f", "jsonl", stdin=SMALL).lines[0]["macs"] == 32


def test_nothing_is_extracted(write):
    write("deep/evil.tar", tarred({"../../escaped.tflite": SMALL}))
    assert list(found("deep").values()) == [32]
    assert (os.listdir(), os.listdir("deep")) == (["deep"], ["evil.tar"])


def test_encrypted_and_damaged_members_are_error_rows(write):
    data = bytearray(zipped({"locked": SMALL, "flipped": LARGE, "good": SMALL}, zipfile.ZIP_STORED))
    data[data.index(b"PK\1\2") + 8] |= 1
    data[data.index(LARGE) + 300] ^= 1
    locked, flipped, good = found(write("a.zip", bytes(data))).values()
    assert ("encrypted" in locked, "damaged" in flipped, good) == (True, True, 32)


@pytest.mark.parametrize("kind", ["zip", "gzip", "xz", "nested"])
def test_a_cut_archive_is_an_error(kind, write):
    assert run(write("cut", WRAPPINGS[kind][:-30])).refused("truncated")


def test_limits(write, monkeypatch):
    onion = SMALL
    for _ in range(9):
        onion = gzip.compress(onion)
    assert run(write("onion", onion)).refused("archive nesting")
    monkeypatch.setattr("tflops.base.bounds.ARCHIVE_MEMBERS", 3)
    monkeypatch.setattr("tflops.base.bounds.UNPACKED_BYTES", 10**6)
    for data, limit in (
        (zipped(dict.fromkeys("abcd", SMALL)), "members"),
        (gzip.compress(SMALL + bytes(10**7)), "unpacked"),
    ):
        with pytest.raises(tflops.TflopsError, match=f"over the limit on .*{limit}"):
            tflops.analyze(data)


def test_litertlm_pairs_each_model_with_its_weights(write):
    g = external_weights()
    write("lm", litertlm(("EMBEDDER", SMALL, None), ("PREFILL_DECODE", g.build(), bytes(96))))
    assert found("lm") == {"lm::tf_lite_embedder": 32, "lm::tf_lite_prefill_decode": 24}
    totals = tflops.analyze("lm::tf_lite_prefill_decode").totals
    assert (totals.weight_bytes, totals.file_bytes) == (96, len(g.build()) + 96)
    assert run(write("short", litertlm(("AUX", g.build(), bytes(95))))).refused("truncated")


def numbers(pattern):
    return ",".join(pattern.format(byte) for byte in SMALL)


C_SOURCES = {
    "xxd": c_array(SMALL),
    "xxd -u": c_array(SMALL).replace("0x", "0X"),
    "micro": f"alignas(16) const unsigned char g_m_model_data[] = {{{numbers('{:#x}')}}};",
    "arduino": "// {0x1}\nconst unsigned char g_model[] DATA_ALIGN_ATTRIBUTE = { /* a, b */ "
    + numbers("{:#04x}")
    + ",\n};",
    "decimal": f"static const uint8_t model[{len(SMALL)}] = {{{numbers(' {}')}}};",
    "beside audio": "const short clip[] = {1, 2, 3};\n"
    + c_array(bytes(99), "image")
    + c_array(SMALL),
}


@pytest.mark.parametrize("writer", C_SOURCES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_c_arrays(writer, encoding):
    assert (
        tflops.analyze(C_SOURCES[writer].replace("\n", "\r\n").encode(encoding)).totals.macs == 32
    )


def test_several_arrays_and_a_wrong_length(write):
    rows = found(
        write("m.cc", c_array(SMALL, "a") + c_array(LARGE, "b") + c_array(SMALL, "c", length=7))
    )
    assert rows == {
        "m.cc::a": 32,
        "m.cc::b": 81,
        "m.cc::c": f"it declares 7 bytes, but the array holds {len(SMALL)}",
    }
