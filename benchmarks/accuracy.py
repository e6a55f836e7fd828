"""How often the MACs are exact: `python benchmarks/accuracy.py CALC_FLOPS.py TENSORSCOPE CASES`.

CASES is a JSON list of `{"file", "args", "expect": {"macs"}}`, with paths relative to it.
Only the cases that have a complete answer with no flags are used.
"""

import contextlib
import io
import json
import lzma
import runpy
import subprocess
import sys
import tempfile
from collections import Counter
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


def main(script, tensorscope, cases):
    tallies = {tool: Counter() for tool in ("tflops", "script", "tensorscope")}
    for case in json.loads(Path(cases).read_text()):
        expected = case["expect"]
        if case["args"] or "macs" not in expected or expected.get("complete") is False:
            continue
        data = Path(cases).parent.joinpath(case["file"]).read_bytes()
        with tempfile.NamedTemporaryFile(suffix=".tflite") as file:
            Path(path := file.name).write_bytes(
                lzma.decompress(data) if case["file"].endswith(".xz") else data
            )
            answers = (
                tflops.analyze(path).totals.macs,
                by_script(script, path),
                by_tensorscope(tensorscope, path),
            )
        for tally, macs in zip(tallies.values(), answers, strict=True):
            tally[
                "no answer"
                if macs is None
                else "exact"
                if macs == expected["macs"]
                else "other total"
            ] += 1
    for tool, tally in tallies.items():
        print(tool, dict(tally))


if __name__ == "__main__":
    main(*sys.argv[1:])
