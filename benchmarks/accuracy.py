"""How often the MACs are exact: python benchmarks/accuracy.py CALC_FLOPS.py TENSORSCOPE ZOO ANSWERS

ANSWERS is a JSON object that maps the name of each file in the folder ZOO to `{"macs": N}`.
"""

import contextlib
import io
import json
import runpy
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import tflops


def by_script(script, path):
    """The script prints its total rounded, so read the variable as the function returns."""
    totals = []

    def watch(frame, event, _):
        if event == "return" and frame.f_code.co_name == "calc_flops":
            totals.append(frame.f_locals.get("total_flops", -1))

    calc_flops = runpy.run_path(script)["calc_flops"]
    sys.setprofile(watch)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            calc_flops(path)
    except Exception:
        return None
    finally:
        sys.setprofile(None)
    return totals[0] / 2


def by_tensorscope(command, path):
    done = subprocess.run([command, "analyze", path, "--json"], capture_output=True)
    return None if done.returncode else json.loads(done.stdout)["compute_cost"]["total_mac_count"]


def by_tflops(path):
    """A total that is marked incomplete is no answer."""
    totals = tflops.analyze(path).totals
    return totals.macs if totals.complete else None


def outcome(macs, expected):
    return "no answer" if macs is None else "exact" if macs == expected else "another total"


def main(script, tensorscope, zoo, answers):
    known = json.loads(Path(answers).read_text())
    tools = {
        "tflops": by_tflops,
        "script": partial(by_script, script),
        "tensorscope": partial(by_tensorscope, tensorscope),
    }
    cases = {Path(zoo, name): each["macs"] for name, each in known.items() if each["macs"]}
    print(f"{len(cases)} of {len(known)} models have MACs")
    for tool, count in tools.items():
        print(tool, dict(Counter(outcome(count(path), macs) for path, macs in cases.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
