"""Models behind URLs. Every server here is started by the test, on loopback."""

import asyncio
import base64
import gzip
import re
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from email.utils import formatdate
from itertools import count
from pathlib import Path

import pytest

import tflops
from support.builder import huge, mlp
from support.command import run, run_process
from support.packing import LARGE, SMALL, litertlm, zipped
from support.server import counting_rounds, serving
from tflops.base.urls import scrubbed, without_secrets

WIDTH, LAYERS = 384, 70


@pytest.fixture(autouse=True)
def no_other_host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HOME", str(Path("hub home").absolute()))
    monkeypatch.setattr("tflops.sources.remote.http._FIRST_PAUSE", 0.001)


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
        ("cut", 0, "cut short"),
        ("cut", 1, "cut short"),
        (416, 0, "416: it sent no file"),
        ("new", 1, "changed while it was being read"),
    ],
)
def test_a_failure_is_named(server, write, big, monkeypatch, fault, after, words):
    monkeypatch.setenv("TFLOPS_TIMEOUT", "0.5" if fault == "silent" else "20")
    server.fault = lambda _: fault if len(server.requests) > after else None
    with pytest.raises(tflops.TflopsError, match=words):
        tflops.analyze(f"{server.url}/{write('a.tflite', big)}")


@pytest.mark.parametrize("fault", ["whole", "partial", "shifted", "no ranges"])
@pytest.mark.parametrize("after", [0, 3])
def test_a_server_may_answer_a_range_in_other_ways(server, write, big, fault, after):
    server.fault = lambda _: fault if len(server.requests) > after else None
    report = tflops.analyze(f"{server.url}/{write('a.tflite', big)}")
    assert (report.totals.macs, report.totals.file_bytes) == (LAYERS * WIDTH * WIDTH, len(big))
    assert fault != "partial" or sum(server.sent) < 0.03 * len(big)


def test_a_whole_file_must_be_the_one_that_was_begun(server, write, big):
    def replace_it(_):
        if len(server.requests) == 2:
            Path(write("b.tflite", big + bytes(4))).replace("a.tflite")
        return "whole" if len(server.requests) > 1 else None

    server.fault = replace_it
    with pytest.raises(tflops.TflopsError, match="changed"):
        tflops.analyze(f"{server.url}/{write('a.tflite', big)}")


@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_a_passing_failure_is_tried_again(server, zoo, write, big, fault):
    write("zoo/big.tflite", big)
    turns = count()
    server.fault = lambda _: fault if next(turns) in (fault == "cut", 9, 30) else None
    found = [row.macs for row in tflops.scan(f"{server.url}/zoo/")]
    assert found == [32, LAYERS * WIDTH * WIDTH, 81]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (lambda: "7", 7),
        (lambda: formatdate(time.time() + 30, usegmt=True), 30),
        (lambda: "soon", 0),
        (lambda: "-5", 0),
    ],
)
def test_the_pause_that_the_server_asks_for(server, write, monkeypatch, header, seconds):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda pause: (pauses.append(pause), sleep(0))[1])
    server.retry_after, server.fault = header(), lambda _: 503
    with pytest.raises(tflops.TflopsError, match="503"):
        tflops.analyze(f"{server.url}/{write('a.tflite', SMALL)}")
    assert len(server.requests) == 5
    assert max(pauses) == pytest.approx(seconds, abs=2 if seconds == 30 else 0.1)


def test_a_long_pause_is_not_sat_out(server):
    server.retry_after, server.fault = "3600", lambda _: 429
    assert run(f"{server.url}/a.tflite").refused("429", "3,600 s")
    assert len(server.requests) == 1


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
    ("credentials", "tail", "sent"),
    [
        ("me:a SECRET", "?sig=a SECRET", "?sig=a%20SECRET"),
        ("me:a::SECRET", "?sig=a::SECRET", "?sig=a::SECRET"),
        ("me:a/#?SECRET", "?a=b, SECRET#SECRET", "?a=b,%20SECRET"),
        ("my SECRET:a@b", "#SECRET::SECRET", ""),
    ],
)
@pytest.mark.parametrize(
    "command",
    [
        "scan a.tflite gone.tflite zoo/ empty/ zoo/z*.tflite -f csv",
        "scan empty/",
        "check a.tflite empty/ --baseline gone.tflite --max-increase 1% -f json",
        "check a.tflite --baseline empty/ --max-increase 1%",
        "diff zoo/ zoo/ -f json",
        "show a.tflite a.tflite",
        "show a.tflite --profile gone.tflite",
    ],
)
def test_a_secret_may_hold_anything(server, zoo, write, command, credentials, tail, sent):
    write("a.tflite", SMALL), write("empty/README", "Hi")
    host = server.url.replace("://", f"://{credentials}@")
    done = run(*[f"{host}/{e}{tail}" if re.search("[./]", e) else e for e in command.split()])
    assert server.url in done.stdout + done.stderr
    assert "SECRET" not in done.stdout + done.stderr
    for path, headers in server.requests:
        assert path.replace("%3A", ":").endswith(sent)
        assert base64.b64decode(headers["Authorization"][6:]).decode() == credentials


def test_a_member_after_a_query(server, write):
    url = f"{server.url}/{write('a.zip', zipped({'x.tflite': SMALL, 'y.tflite': LARGE}))}?sig=a"
    found, missing = tflops.scan(f"{url}::y.tflite", f"{url}::SECRET")
    assert (found.model, found.macs) == (f"{server.url}/a.zip::y.tflite", 81)
    assert "no such model" in missing.error and "SECRET" not in repr(missing)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("https://u:p@ss@h/a?b=c::m#2", "https://h/a::m#2"),
        ("https://h/a.zip?b=c::d&e=f", "https://h/a.zip"),
        ("https://h?mail=a@b", "https://h"),
        ("http://[::1]:8/a#b", "http://[::1]:8/a"),
        ("ftp://u:p w@h:21/a#1", "ftp://h:21/a#1"),
        ("hf://gpt2@main/a?.bin", "hf://gpt2@main/a?.bin"),
        ("a?b=c#d", "a?b=c#d"),
    ],
)
def test_what_is_secret_in_an_address(address, shown):
    assert without_secrets(address) == shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://u:p@ss@h/a?b=c::d: gone", "https://h/a: gone"),
        (
            "http://h:8: ask a@b of http://h/a.zip::m#2",
            "http://h:8: ask a@b of http://h/a.zip::m#2",
        ),
        ("ftp://u:p/w@h:21/a", "ftp://h:21/a"),
        ("https://h:8/a@b?token", "https://h:8/a@b"),
        ("az://c/a?sig=x:y, s3://b/v?.tflite", "az://c/a, s3://b/v?.tflite"),
        ("hf://gpt2@main/a", "hf://gpt2@main/a"),
    ],
)
def test_what_is_secret_in_a_message(text, shown):
    assert scrubbed(text) == shown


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


def test_links_are_read_as_a_browser_reads_them(server, write):
    names = ["bare", "asked", "R&D", "it's", "a b", "far", "sub/c", "twice"]
    for width, name in enumerate([*names, "unlisted"], 1):
        write(f"zoo/{name}.tflite", mlp(width, 1))
    write("outside.tflite", SMALL)
    server.pages["/zoo/"] = f"""
        <A HREF=bare.tflite>a</A> <a class="x" href = 'asked.tflite?download=1&amp;v=2#top'>b</a>
        <a href="R&amp;D.tflite"><a href="./it's.tflite"><a href="a b.tflite"><a href=a%20b.tflite>
        <a href="{server.url}/zoo/far.tflite"><a href=sub><a href="sub/?C=N;O=D"><a href="?C=M">
        <a href="twice.tflite?preview"><a href="twice.tflite"><a href="../outside.tflite">
        <a href="%2e%2e/outside.tflite"><a href="http://[x"><a href><a href="mailto:a@b">
        <!-- <a href="unlisted.tflite"> -->"""
    assert sorted(row.macs for row in tflops.scan(f"{server.url}/zoo/")) == list(range(1, 9))
    assert "/zoo/asked.tflite?download=1&v=2" in [path for path, _ in server.requests]
    assert [row.macs for row in tflops.scan(f"{server.url}/zoo/a *.tflite")] == [5]


def test_links_that_differ_only_in_their_queries_are_all_checked(server, write):
    def by_query(_):
        write("zoo/get.tflite", LARGE if server.requests[-1][0].endswith("2") else SMALL)

    server.fault = by_query
    server.pages["/zoo/"] = "<a href=get.tflite?id=1><a href=get.tflite?id=2>"
    assert run("check", f"{server.url}/zoo/", "--max-macs", "50").returncode == 1


def test_a_folder_that_cannot_be_listed_is_not_left_out(server, zoo):
    server.fault = lambda path: 403 if path.endswith("deep/") else None
    assert "403" in next(tflops.scan(f"{server.url}/zoo/")).error


def test_a_budget_file_and_a_baseline_take_urls(server, zoo, write):
    write("old/a.tflite", mlp(4, 4))
    keys = f'baseline = "{server.url}/old/"\nmax_increase = "5%"\nmax_macs = 99'
    write("tflops.toml", f'[[budget]]\npath = "{server.url}/zoo/*.tflite"\n{keys}')
    (model,) = tflops.check().models
    assert (model.model, model.verdict) == (f"{server.url}/zoo/a.tflite", "over")


@pytest.fixture
def hub(server, monkeypatch):
    """`server` is its store."""
    with serving() as hub:
        hub.store = server
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def test_the_hub_gets_the_token_and_its_store_does_not(hub, server, zoo, write, big):
    write("zoo/big.tflite", big)
    env = {"HF_TOKEN": "hf_SECRET", "NETRC": write("netrc", "machine 127.0.0.1 login a password b")}
    patterns = ["hf://owner/repo/zoo", "hf://models/owner/repo@v1/*/a.*", "hf://owner/other"]
    done = run_process("scan", *patterns, "-f", "jsonl", env=env)
    assert [(row["model"], row["macs"]) for row in done.lines] == [
        ("hf://owner/repo/zoo/a.tflite", 32),
        ("hf://owner/repo/zoo/big.tflite", LAYERS * WIDTH * WIDTH),
        ("hf://owner/repo/zoo/deep/b c.tflite", 81),
        ("hf://models/owner/repo@v1/zoo/a.tflite", 32),
        ("hf://owner/other", None),
    ]
    resolves = [headers for path, headers in hub.requests if "resolve/main/zoo/big" in path]
    assert [headers["Authorization"] for headers in resolves] == ["Bearer hf_SECRET"]
    assert not any("Bearer" in str(headers) for _, headers in server.requests)
    assert "SECRET" not in done.stdout


@pytest.mark.parametrize(("start", "resolves"), [("hf://owner/repo", 1), ("{}/resolve/main", 2)])
def test_one_address_serves_every_range(hub, server, write, big, start, resolves):
    url = f"{start.format(hub.url + '/owner/repo')}/{write('a.tflite', big)}"
    assert tflops.analyze(url).totals.macs == LAYERS * WIDTH * WIDTH
    assert (len(hub.requests), server.refused) == (resolves, 0)


@pytest.mark.parametrize("strictness", [{"uses": 40}, {"uses": 1}, {"serves_any_range": False}])
def test_a_refused_address_is_asked_for_again(hub, server, write, big, strictness):
    vars(server).update(strictness)
    hub.fault = lambda _: 429 if len(hub.requests) == 2 else None
    report = tflops.analyze(f"hf://owner/repo/{write('a.tflite', big)}")
    assert report.totals.macs == LAYERS * WIDTH * WIDTH
    assert server.refused
    assert strictness != {"uses": 40} or len(hub.requests) < len(server.requests) / 5


def test_what_the_hub_refuses(hub, server, write, monkeypatch):
    assert run("hf://owner/other/a.tflite").refused("404")
    server.uses = 0
    assert run(f"hf://owner/repo/{write('a.tflite', SMALL)}").refused("403")
    hub.requests.clear()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert run("hf://owner/repo/a.tflite").refused("HF_HUB_OFFLINE")
    assert "HF_HUB_OFFLINE" in run("scan", "hf://owner/repo").stdout
    assert not hub.requests


def test_an_unknown_scheme_is_named():
    assert run("nosuch://a/b.tflite").refused("no driver for nosuch://")


def test_the_extra_is_needed_only_for_urls(write):
    blocked = "import sys; sys.modules.update(fsspec=None, aiohttp=None, huggingface_hub=None)"
    command = [sys.executable, "-c", f"{blocked}; from tflops.cli import main; main()", "scan"]
    assert subprocess.run([*command, write("a.tflite", SMALL)], capture_output=True).returncode == 0
    for url in ("http://127.0.0.1:1/a.tflite", "hf://owner/repo", "file:///zoo/*.tflite"):
        done = subprocess.run([*command, url], capture_output=True, text=True)
        assert "pip install '.[remote]'" in done.stdout


def test_a_page_that_the_parser_refuses(write):
    write("zoo/index.html", f'<a href="&#{"1" * 5000};">')
    with serving() as server:
        assert "not valid HTML" in run("scan", f"{server.url}/zoo/").stdout


@pytest.mark.parametrize(("seconds", "tries"), [(40, 5), (280, 1)])
def test_the_pause_that_the_hub_asks_for(server, write, monkeypatch, seconds, tries):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda pause: (pauses.append(pause), sleep(0))[1])
    server.refusal_headers = {"RateLimit": f'"api";r=9;t=1, "resolvers";r=0;t={seconds}'}
    server.fault = lambda _: 429
    with pytest.raises(tflops.TflopsError, match=f"try again in {seconds} s$"):
        tflops.analyze(f"{server.url}/{write('a.tflite', SMALL)}")
    assert [each for each in pauses if each] == [seconds] * (tries - 1)


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (401, "RepoNotFound", "no such repository"),
        (403, "GatedRepo", "accept its terms"),
        (404, "RevisionNotFound", "no such revision"),
    ],
)
def test_the_reason_that_the_hub_gives(server, status, code, cause):
    server.refusal_headers, server.fault = {"X-Error-Code": code}, lambda _: status
    assert run(f"{server.url}/a.tflite").refused(cause)
