"""Models behind URLs. Every server here is started by the test, on loopback."""

import base64
import gzip
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

import tflops
from support.builder import huge, mlp
from support.command import run, run_process
from support.packing import LARGE, SMALL, litertlm, zipped
from support.server import counting_rounds, serving
from tflops.urls import without_secrets

WIDTH, LAYERS = 384, 70


@pytest.fixture(autouse=True)
def no_other_host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HOME", str(Path("hub home").absolute()))


@pytest.fixture
def server():
    with serving() as server:
        yield server


@pytest.fixture(scope="module")
def big():
    """41 MB, with each layer's weights inline."""
    return mlp(*[WIDTH] * (LAYERS + 1))


@pytest.fixture
def zoo(write):
    write("zoo/a.tflite", SMALL), write("zoo/deep/b c.tflite", LARGE), write("zoo/README.md", "Hi")


def assert_cheap_and_equal(server, name):
    with counting_rounds() as rounds:
        report = tflops.analyze(f"{server.url}/{name}")
    local = tflops.analyze(name)
    assert report == replace(local, model=f"{server.url}/{local.model}")
    assert sum(server.sent) < 0.03 * Path(name).stat().st_size
    assert len(rounds) <= 10
    return report


@pytest.mark.parametrize(
    "pack",
    [
        lambda model: model,
        lambda model: zipped({"a.txt": "x" * 999_999, "net": model}, zipfile.ZIP_STORED),
        lambda model: litertlm(("PREFILL_DECODE", model, None)),
    ],
    ids=["bare", "zip", "litertlm"],
)
def test_only_the_graph_is_fetched(server, write, big, pack):
    report = assert_cheap_and_equal(server, write("net.bin", pack(big)))
    assert report.totals.macs == LAYERS * WIDTH * WIDTH


def test_weights_outside_the_flatbuffer_are_never_fetched(server):
    huge("huge.tflite")
    assert assert_cheap_and_equal(server, "huge.tflite").totals.macs == 3 * 16384**2


@pytest.mark.parametrize(("width", "requests"), [(8, 1), (1024, 2)])
def test_a_small_file_is_fetched_whole(server, write, width, requests):
    model = mlp(width, width)
    assert tflops.analyze(f"{server.url}/{write('a.tflite', model)}").totals.macs == width**2
    assert (len(server.requests), sum(server.sent)) == (requests, len(model))


@pytest.mark.parametrize("fault", ["whole", None])
def test_what_cannot_be_read_in_ranges_is_streamed(server, write, big, fault):
    server.fault = lambda _: fault
    name = write("a.tflite", big if fault else gzip.compress(big, 0))
    assert tflops.analyze(f"{server.url}/{name}").totals.macs == LAYERS * WIDTH * WIDTH


@pytest.mark.parametrize(
    ("fault", "after", "words"),
    [
        (401, 0, "401: it needs credentials"),
        (404, 0, "404: no such file"),
        (429, 0, "429: too many requests"),
        (429, 1, "429: too many requests"),
        (500, 1, "500"),
        ("silent", 0, "timed out"),
        ("silent", 1, "timed out"),
        ("short", 0, "cut short"),
        ("short", 1, "cut short"),
        ("new", 1, "changed while it was being read"),
        ("shifted", 1, "another range"),
        ("whole", 1, "stopped giving ranges"),
    ],
)
def test_a_failure_is_named(server, write, big, monkeypatch, fault, after, words):
    monkeypatch.setenv("TFLOPS_TIMEOUT", "0.5" if fault == "silent" else "20")
    server.fault = lambda _: fault if len(server.requests) > after else None
    with pytest.raises(tflops.TflopsError, match=words):
        tflops.analyze(f"{server.url}/{write('a.tflite', big)}")


def test_an_empty_file_and_a_closed_port_are_named(write):
    with serving() as server, pytest.raises(tflops.TflopsError, match="empty"):
        tflops.analyze(url := f"{server.url}/{write('a.tflite', b'')}")
    with pytest.raises(tflops.TflopsError, match="cannot connect"):
        tflops.analyze(url)


@pytest.mark.parametrize(
    "command",
    [
        "show {a} -f json",
        "show {missing}",
        "show {a}::inside",
        "show {a} {a}",
        "diff {a} {a} {a}",
        "diff {a} {a} -f json",
        "check {a} {missing} --baseline {a} --max-increase 1% -f json",
        "scan {a} {missing} -f csv -j 2",
        "sweep {a} --batch N --sizes 1,2 -f json",
    ],
)
def test_secrets_are_sent_but_never_shown(server, write, command):
    write("a.tflite", SMALL)
    host = server.url.replace("://", "://me:SECRET@")
    urls = {name: f"{host}/{name}.tflite?sig=a%2FSECRET%3D&x=1" for name in ("a", "missing")}
    done = run(*command.format(**urls).split())
    assert f"{server.url}/" in done.stdout + done.stderr
    assert "SECRET" not in done.stdout + done.stderr
    for path, headers in server.requests:
        assert path.endswith("?sig=a%2FSECRET%3D&x=1")
        assert headers["Authorization"] == f"Basic {base64.b64encode(b'me:SECRET').decode()}"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://u:p@ss@h/a?b=c::m: gone", "https://h/a::m: gone"),
        ("ftp://u:p/w@h:21/a", "ftp://h:21/a"),
        ("https://h:8/a@b?token", "https://h:8/a@b"),
        ("az://c/a?sig=x:y, s3://b/v?.tflite", "az://c/a, s3://b/v?.tflite"),
        ("hf://gpt2@main/a", "hf://gpt2@main/a"),
    ],
)
def test_what_is_a_secret(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize(
    ("pattern", "macs"),
    [
        ("zoo", [32, 81]),
        ("zoo/", [32, 81]),
        ("zoo/*.tflite", [32]),
        ("zoo/*/*.tflite", [81]),
        ("**/*.tflite", [32, 81]),
    ],
)
def test_folders_and_globs(server, zoo, pattern, macs):
    for top in (server.url, Path.cwd().as_uri()):
        assert [row.macs for row in tflops.scan(f"{top}/{pattern}")] == macs


def test_a_folder_that_cannot_be_listed_is_not_left_out(server, zoo):
    server.fault = lambda path: 403 if path.endswith("deep/") else None
    assert "403" in next(tflops.scan(f"{server.url}/zoo/")).error


def test_a_budget_file_and_a_baseline_take_urls(server, zoo, write):
    write("old/a.tflite", mlp(4, 4))
    keys = f'baseline = "{server.url}/old/"\nmax_increase = "5%"\nmax_macs = 99'
    write("tflops.toml", f'[[budget]]\npath = "{server.url}/zoo/*.tflite"\n{keys}')
    (model,) = tflops.check().models
    assert (model.model, model.verdict) == (f"{server.url}/zoo/a.tflite", "over")


def test_the_hub_gets_the_token_and_its_store_does_not(server, zoo, write, big):
    write("zoo/big.tflite", big)
    with serving() as hub:
        hub.store = server
        env = {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hf_SECRET"}
        done = run_process(
            "scan", "hf://owner/repo/zoo", "hf://owner/repo@v1/*/a.*", "-f", "jsonl", env=env
        )
        assert run_process("hf://owner/other/a.tflite", env=env).refused("404")
        assert run_process("scan", "hf://owner/other", env=env).returncode == 2
    assert [(row["model"], row["macs"]) for row in done.lines] == [
        ("hf://owner/repo/zoo/a.tflite", 32),
        ("hf://owner/repo/zoo/big.tflite", LAYERS * WIDTH * WIDTH),
        ("hf://owner/repo/zoo/deep/b c.tflite", 81),
        ("hf://owner/repo@v1/zoo/a.tflite", 32),
    ]
    resolves = [headers for path, headers in hub.requests if "resolve/main/zoo/big" in path]
    assert [headers["Authorization"] for headers in resolves] == ["Bearer hf_SECRET"]
    assert not any("Authorization" in headers for _, headers in server.requests)
    assert "SECRET" not in done.stdout


def test_an_unknown_scheme_is_named():
    assert run("nosuch://a/b.tflite").refused("no driver for nosuch://")


def test_the_extra_is_needed_only_for_urls(write):
    blocked = "import sys; sys.modules.update(fsspec=None, aiohttp=None, huggingface_hub=None)"
    command = [sys.executable, "-c", f"{blocked}; from tflops.cli import main; main()", "scan"]
    assert subprocess.run([*command, write("a.tflite", SMALL)], capture_output=True).returncode == 0
    for url in ("http://127.0.0.1:1/a.tflite", "hf://owner/repo", "file:///zoo/*.tflite"):
        done = subprocess.run([*command, url], capture_output=True, text=True)
        assert "pip install 'tflops[remote]'" in done.stdout
