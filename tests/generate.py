"""Test tflops on generated cases: `python tests/generate.py KIND [COUNT] [FIRST_SEED]`.

A kind is a module in `support/` whose `trial(seed)` gives what became of a case, and its faults.
Each case follows from its seed alone.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module


def main(kind, count=20_000, first=0):
    trial, seeds = (
        import_module(f"support.{kind}").trial,
        range(int(first), int(first) + int(count)),
    )
    outcomes, faulty = Counter(), 0
    with ProcessPoolExecutor() as pool:
        for seed, (labels, faults) in zip(seeds, pool.map(trial, seeds, chunksize=20), strict=True):
            outcomes.update(labels)
            faulty += bool(faults)
            for fault in faults:
                print(f"seed {seed}: {fault}", flush=True)
    print(dict(outcomes))
    print(f"{count} {kind}, {faulty} faults")
    return bool(faulty)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
