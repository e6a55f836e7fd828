"""What many tests need: the fixture models, and what is known of them."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.tflite"))
RELEASED = ROOT / "tests/released"  # what each release saved, which is never rewritten

# From the layer settings in fixtures/make.py.
CNN_MACS = 16 * 16 * (8 * 3 * 3 * 3 + 8 * 3 * 3 + 16 * 8) + 1024 * 10
CNN_PARAMS = (8 * 27 + 8) + (8 * 9 + 8) + (16 * 8 + 16) + (1024 * 10 + 10)


def fixture(name):
    return FIXTURES / f"{name}.tflite"


def codes(report):
    return [note.code for note in report.notes]


def c_array(data, name="g_model", length=None):
    """As `xxd -i` writes it."""
    rows = (
        ", ".join(f"0x{byte:02x}" for byte in data[i : i + 12]) for i in range(0, len(data), 12)
    )
    body = ",\n  ".join(rows)
    declared = f"unsigned int {name}_len = {length or len(data)};"
    return f"unsigned char {name}[] = {{\n  {body}\n}};\n{declared}\n"


def is_within(old, new):
    """Whether a JSON value is still there, whole, among any newer keys."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new and type(old) is type(new)
