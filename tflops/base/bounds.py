"""The largest inputs that tflops accepts, all above what real models need.

They keep a damaged or hostile file from taking unbounded time or memory. The manual lists them.
"""

from tflops.base.errors import SizeRefused, TflopsError

RANK = 32
DIMENSION = 2**31 - 1
COUNT = 2**63 - 1  # of a tensor's elements, and of an operator's runs
TOTAL = 10**60
OPERATORS = 2_000_000
TENSORS = 8_000_000
SIGNATURES = 1024
CALL_DEPTH = 32
FOLDED_VALUES = 1024
FOLDED_FLOATS = 5  # floats feed shapes only as scale factors, one for each axis
FOLDED_BYTES = 16  # and 8-bit integers only as paddings

# Calls and loops visit an operator more than once. The allowance grows with the model.
VISITS = 155_000
VISITS_PER_OPERATOR = 10

PLANNER_STEPS = 1_000_000
PLANNER_STEPS_PER_BUFFER = 100

FOLDER_DEPTH = 32  # on a web server, whose links can lead in circles
PAGE_BYTES = 2**26  # of its list of a folder
ARCHIVE_DEPTH = 8
ARCHIVE_MEMBERS = 200_000
UNPACKED_BYTES = 32 * 2**30
C_SOURCE_BYTES = 2**30
FIRMWARE_BYTES = 2**30
LINKED_MODELS = 1000  # places in a firmware image that hold the identifier
COMMAND_STREAM_BYTES = 2**26  # all that the first payload format can hold
SWEEP_SIZES = 10_000
SAVED_BYTES = 2**30
LOG_BYTES = 2**25
LOG_READINGS = 256  # the operators that one event of TFLite Micro's could be
MEASURING_SECONDS = 300


def exceeded(what: str, limit: int) -> TflopsError:
    return SizeRefused(f"over the limit on {what} ({limit:,})")


def enforce(what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise exceeded(what, limit)
