"""Models that are spelt out in source code are read, or are an error row."""

import base64
import io
import random
import struct
import tarfile
import zipfile
from itertools import product

import pytest

import tflops
from support import c_array
from support.builder import mlp
from support.command import run
from support.packing import zipped
from tflops.sources.c.arrays import listed_bytes

MODEL = mlp(4, 8)
MODEL += bytes(-len(MODEL) % 8)
OTHER = mlp(2, 2)


def listed(pattern="0x{:02x}", data=MODEL, separator=", "):
    return separator.join(map(pattern.format, data))


def words(code):
    return listed("0x{:x}U", [word for (word,) in struct.iter_unpack(code, MODEL)])


def literals(spell):
    return "\n".join(f'"{"".join(map(spell, MODEL[i : i + 3]))}"' for i in range(0, len(MODEL), 3))


HEX, OCTAL = "\\x{:02x}".format, "\\{:03o}".format
READ = {
    "twice.h": f"#ifdef A\nchar m[] FAST = {{\n#else\nchar m[] = {{\n#endif\n{listed()}}};",
    "words.c": f"const uint32_t m[] = {{{words('<I')}}};\nint m_len = {len(MODEL)};",
    "halves.c": f"const uint16_t m[] = {{{words('<H')}}};",
    "longs.c": f"const uint64_t m[] = {{{words('<Q')}}};",
    "hex.c": f"const char m[] =\n{literals(HEX)};",
    "octal.c": f"const char *m =\n{literals(OCTAL)};",
    "casts.cc": f"const int8_t m[] = {{{listed('(int8_t)0x{:02X}')}}};",
    "static.cc": f"const char m[] = {{{listed('static_cast<char>({})')}}};",
    "bare.inc": listed(separator=",\n") + ",\n",
    "larger.h": f"const char m[{len(MODEL) + 64}] = {{{listed()}}};",
    "size.h": f"const int m_size = 32;\nconst char m[] = {{{listed()}}};",
    "dead.cc": f"#if 0\n{c_array(OTHER)}#if X\n#endif\n#else\n{c_array(MODEL)}#endif\n",
    "commented.c": f"/* {c_array(OTHER)} */\nchar m[] = {{{listed('/* ]; */ {}')}}};",
    "model.rs": f"pub static MODEL: [u8; {len(MODEL)}] = [{listed('{}u8')}];",
    "model.py": f"MODEL = {MODEL!r}\n",
    "list.py": f"MODEL = bytes({list(MODEL)})\n",
    "Model.java": f"static byte[] MODEL = new byte[] {{{listed('(byte) 0x{:02x}')}}};",
    "model.go": f"var model = []byte{{{listed()}}}",
}
UNREAD = {
    "model.s": "model:\n" + listed(".byte 0x{:02x}", separator="\n"),
    "model.js": f'const model = atob("{base64.b64encode(MODEL).decode()}");',
    "model.hex": MODEL.hex(),
    "swapped.c": f"const uint32_t m[] = {{{words('>I')}}};",
    "braces.cc": f"std::byte m[] = {{{listed('std::byte{{0x{:02x}}}')}}};",
    "split.c": c_array(MODEL).replace("\n  0x00", "\n#ifdef A\n1,\n#endif\n  0x00", 1),
    "small.c": f"char m[9] = {{{listed()}}};",
}


@pytest.mark.parametrize("name", READ)
def test_forms_that_are_read(name, write):
    write(f"src/{name}", READ[name])
    assert [(row.macs, row.file_bytes) for row in tflops.scan("src")] == [(32, len(MODEL))]


@pytest.mark.parametrize("name", UNREAD)
def test_any_other_form_fails_a_check(name, write):
    write("src/m.tflite", MODEL)
    write(f"src/{name}", UNREAD[name])
    assert run("check", "src", "--max-macs", 99).refused(name)


def test_code_that_only_knows_the_identifier_is_no_model(write):
    write("src/m.tflite", MODEL)
    write("src/check.c", 'char magic[] = {0x54, 0x46, 0x4c, 0x33}; char *id = "TFL3";')
    assert [row.macs for row in tflops.scan("src")] == [32]


def test_an_array_of_many_pieces(write):
    model = mlp(400, 400)
    for text in (c_array(model), f"char m[] = {{{listed('{}', model, ',')}}};"):
        assert tflops.analyze(write("m.c", text)).totals.file_bytes == len(model)


def test_a_hard_link_in_a_tar(write):
    with tarfile.open("m.tar", "w") as archive:
        first, second = tarfile.TarInfo("a.tflite"), tarfile.TarInfo("b.tflite")
        first.size, second.type, second.linkname = len(MODEL), tarfile.LNKTYPE, "a.tflite"
        archive.addfile(first, io.BytesIO(MODEL))
        archive.addfile(second)
    assert [row.macs for row in tflops.scan("m.tar")] == [32, 32]


def test_weights_that_look_like_a_zip64_record():
    member = MODEL + b"PK\x06\x06" + b"\xff" * 60
    assert tflops.analyze(zipped({"m": member}, zipfile.ZIP_STORED)).totals.macs == 32


@pytest.mark.parametrize("cut", ["", '"\n"'])
def test_any_character_of_the_identifier_may_be_escaped(cut, write):
    before, after = ("".join(map(OCTAL, part)) for part in (MODEL[:4], MODEL[8:]))
    for spellings in product([chr, OCTAL, lambda byte: HEX(byte) + '""'], repeat=4):
        identifier = cut.join(spell(byte) for spell, byte in zip(spellings, b"TFL3", strict=True))
        write("zoo/m.c", f'const char m[] = "{before}{identifier}{after}";')
        assert [row.macs for row in tflops.scan("zoo")] == [32], identifier


@pytest.mark.parametrize("name", ["README.md", "README", "a.ipynb", "a.RST", "a.html", "how.txt"])
@pytest.mark.parametrize("rest", [", ...};", "};", ""])
def test_a_document_may_quote_an_array(name, rest, write):
    quote = f"It makes:\nunsigned char m[] = {{{listed(data=MODEL[:24])}{rest}"
    write("zoo/m.tflite", MODEL), write(f"zoo/{name}", quote), write("zoo/z", zipped({name: quote}))
    assert run("check", "zoo", "--max-macs", "32").returncode == 0
    assert run("check", f"zoo/{name}", "--max-macs", "32").returncode == 2


def test_a_whole_array_counts_in_plain_text_but_not_in_a_document(write):
    write("zoo/m.txt", c_array(MODEL)), write("zoo/README.md", c_array(OTHER))
    assert [row.macs for row in tflops.scan("zoo")] == [32]
    assert [row.macs for row in tflops.scan("zoo/README.md")] == [4]


LONG = random.Random(0).randbytes(50_000)


@pytest.mark.parametrize("pattern", ["0x{:02x}", "{:#x}", "\n\t{}u ", "0{:o}", "(char) {}"])
def test_a_long_list_gives_every_byte(pattern):
    assert listed_bytes(listed(pattern, LONG), 1) == LONG


@pytest.mark.parametrize("item", ["1 2", "", "256", "0x", "09", "1 2,", "é", "\0" + "1", "1;"])
def test_a_long_list_is_as_strict_as_a_short_one(item):
    with pytest.raises(tflops.TflopsError, match="not a byte"):
        listed_bytes(f"{listed(data=LONG)}, {item}, 0", 1)
