"""The builds of TFLite Micro that tflops knows, and the cores that each is for."""

import re
from enum import Enum

from tflops.errors import no_such


class Build(Enum):
    """The value says how it differs from the others."""

    REFERENCE = "32-bit Arm with the reference kernels"
    PLAIN = "CMSIS-NN without DSP instructions"
    DSP = "CMSIS-NN with DSP instructions"
    HELIUM = "CMSIS-NN with Helium"


VERSIONS = "TFLite Micro 90b983c, CMSIS-NN 4ab83cc, GCC 12.2, optimized for speed"
TARGETS = {
    "reference": Build.REFERENCE,
    **{f"cortex-{core}": Build.PLAIN for core in ("m0", "m0plus", "m3", "m23")},
    **{f"cortex-{core}": Build.DSP for core in ("m4", "m7", "m33", "m35p")},
    **{f"cortex-{core}": Build.HELIUM for core in ("m52", "m55", "m85")},
}


def target_named(given: object) -> str:
    """Also as a data sheet writes it, such as `Cortex-M0+` or `Cortex M4F`."""
    name = re.sub(r"[\s_]+", "-", str(given).strip().lower()).replace("m0+", "m0plus")
    name = re.sub(r"^(?:cortex-?)?(m\d+(?:plus|p)?)f?$", r"cortex-\1", name)
    if name not in TARGETS:
        raise no_such("target", str(given), TARGETS)
    return name
