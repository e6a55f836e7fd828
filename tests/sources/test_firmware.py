"""Models that are linked into firmware. The compiler and objcopy make the images."""

import gzip
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import tflops
from support import FIXTURES, c_array
from support.command import run
from support.git import git
from support.packing import LARGE, SMALL, uf2, zipped
from tflops.results.records import plain

CODE = b"\x80\x03\x00\x20" + random.Random(0).randbytes(999) + b"not TFL3\0\x1c\0\0\0TFL3"
IMAGE = CODE + SMALL + CODE + LARGE + CODE


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("fw.bin", IMAGE),
        ("erased", b"\xff" * 2**22 + IMAGE),
        ("seam", b"\xff" * (2**22 - 1) + SMALL + LARGE),
        ("fw.uf2", uf2(IMAGE)),
        ("fw.bin.gz", gzip.compress(IMAGE)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_named_image_is_read(name, content, write):
    found = [(row.model, row.macs) for row in tflops.scan(write(name, content))]
    assert found == [(f"{name}::model", 32), (f"{name}::model#2", 81)]
    assert tflops.analyze(f"{name}::model#2").totals.macs == 81


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("objcopy")), reason="needs a compiler")
def test_a_library_and_its_flash_files_count_as_the_model_does(write):
    model = (FIXTURES / "cnn.tflite").read_bytes()
    subprocess.run(["cc", "-shared", write("m.c", c_array(model)), "-o", "lib.so"], check=True)
    for form in ("ihex", "srec"):
        shift = "--change-addresses=0x800d000"  # so that it crosses a 64 KiB line
        subprocess.run(["objcopy", "-O", form, shift, "lib.so", f"lib.{form}"], check=True)
    write("app.apk", zipped({"lib/x.so": Path("lib.so").read_bytes()}))
    totals = tflops.analyze(model).totals
    for name in ("lib.so", "lib.ihex", "lib.srec", "app.apk::lib/x.so"):
        report = tflops.analyze(name)
        assert plain(report.totals) == plain(totals) | {"file_bytes": None}
        assert 0.99 * len(model) < report.at_least["file_bytes"] <= len(model)
        assert (report.certainty.file_bytes, report.certainty.macs) == ("at_least", "exact")
    assert run("check", ".", "--max-macs", "1M").stdout.count("PASS   lib.") == 3
    write("lib.ihex", Path("lib.ihex").read_text().replace("54464C33", "54464C34"))
    assert run("lib.ihex").refused()


def test_its_size_decides_no_budget(write):
    write("fw.bin", CODE + SMALL + CODE)
    done = run("check", "fw.bin", "--max-size", "1MB")
    assert done.returncode == 3 and "file size undecided: a firmware image" in done.stdout
    assert "lower bound" in run("fw.bin").stdout
    run("show", "fw.bin", "-o", "saved.json")
    assert tflops.load_report("saved.json").certainty.file_bytes == "at_least"


def test_in_a_folder_a_scan_skips_it_and_a_check_does_not(write, caplog):
    write("zoo/a.tflite", SMALL), write("zoo/fw.bin", IMAGE), write("zoo/runtime.so", CODE)
    write("old/a.tflite", SMALL)
    assert [row.macs for row in tflops.scan("zoo")] == [32]
    assert len(caplog.messages) == 1 and "fw.bin is skipped" in caplog.messages[0]
    checked = {each.model.partition("::")[0] for each in tflops.check("zoo", max_macs="1G").models}
    assert checked == {"zoo/a.tflite", "zoo/fw.bin"}
    assert "added" in {each.change for each in tflops.diff("old", "zoo").models}


def test_it_is_compared_with_its_own_past(write):
    write("fw.bin", CODE + SMALL)
    git("init"), git("add", "."), git("commit", "-m", "First")
    write("fw.bin", CODE + CODE + LARGE)
    assert run("check", "fw.bin", "--baseline", "git:HEAD", "--max-increase", "5%").returncode == 1


def test_what_is_no_image_of_a_model(write):
    assert run(write("runtime.so", CODE[4:])).refused("not a TensorFlow Lite model")
    assert run(write("shifted.tflite", b"junk" + SMALL)).refused("not a TensorFlow Lite model")
    assert run(write("cut.bin", CODE + SMALL[:-40])).refused("truncated")
    assert run(write("many.bin", b"\1TFL3" * 2000)).refused("over the limit")
