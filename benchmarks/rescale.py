"""Count image models at twice their side: `python benchmarks/rescale.py FOLDER...`.

An image model has a convolution, and one input of rank 4 with at most four channels and sides of
at least 16. Compiled ones are left out. Prints what is refused, and the share that is counted.
"""

import sys
from collections import Counter
from pathlib import Path

import tflops


def doubled(report):
    """The input's shape at twice the side, if this is an image model."""
    shapes = [each.shape for each in report.inputs]
    is_compiled = any(row.kind == "compiled" for row in report.ops)
    if is_compiled or len(shapes) != 1 or not any("CONV" in row.type.upper() for row in report.ops):
        return None
    match shapes[0]:
        case (batch, height, width, channels) if channels <= 4 and min(height, width) >= 16:
            return batch, 2 * height, 2 * width, channels
        case (batch, channels, height, width) if channels <= 4 and min(height, width) >= 16:
            return batch, channels, 2 * height, 2 * width
    return None


def outcome(path, shape, rescale):
    try:
        report = tflops.analyze(path, input_shapes=shape, rescale=rescale)
    except tflops.TflopsError as error:
        return "refused", error
    return ("counted", None) if report.totals.complete else ("incomplete", report.doubts[0])


def main(folders):
    plain, rescaled = Counter(), Counter()
    for path in sorted(path for folder in folders for path in Path(folder).rglob("*.tflite")):
        if shape := doubled(tflops.analyze(path)):
            plain[outcome(path, shape, rescale=False)[0]] += 1
            result, why = outcome(path, shape, rescale=True)
            rescaled[result] += 1
            if why:
                print(f"{result}: {path.name}: {str(why).removeprefix(f'{path}: ')}")
    print(f"{plain.total()} image models")
    print(f"--input-shape alone: {dict(plain)}\nwith --rescale: {dict(rescaled)}")


if __name__ == "__main__":
    main(sys.argv[1:])
