"""With no command, the paths choose one, wherever they stand among the options."""

import pytest
from typer.main import get_command

from support.builder import mlp
from support.command import run
from tflops.cli.app import _app
from tflops.cli.commands import SWITCHES


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("scan", "--wide z/ -j 1"),
        ("scan", "-j 1 z --wide"),
        ("scan", "-j1 --sort=flops z -f csv"),
        ("scan", "z/a.tflite --wide z/b.tflite"),
        ("scan", "--zeros z/a.tflite z/b.tflite"),
        ("scan", "--wide -- z"),
        ("show", "--wide z/a.tflite --top 1"),
        ("show", "--top 1 z/a.tflite --by type"),
    ],
)
def test_options_before_between_and_after(command, arguments, write):
    write("z/a.tflite", mlp(4, 8)), write("z/b.tflite", mlp(4, 9))
    write("type/c.tflite", mlp(4, 2))  # a folder that is named like an option's value
    done = run(*arguments.split())
    assert (done.returncode, done.stdout) == (0, run(command, *arguments.split()).stdout)


def test_a_command_after_an_option(write):
    model = write("m.tflite", mlp(4, 8))
    assert run("--wide", "scan", model).stdout == run("scan", "--wide", model).stdout != ""


def test_the_list_of_switches_is_complete():
    commands = get_command(_app([])).commands
    options = [*commands["show"].params, *commands["scan"].params]
    flags = {flag for each in options if getattr(each, "is_flag", False) for flag in each.opts}
    assert flags | {"--help", "-h"} == set(SWITCHES)
