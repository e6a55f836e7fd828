"""The builds of TFLite Micro that tflops knows, and the chips that each is for."""

import re
from enum import Enum, auto
from typing import NamedTuple

from tflops.base.errors import TflopsError, no_such


class Library(Enum):
    """Where the kernels of the layers come from. The value names the versions."""

    REFERENCE = "TFLite Micro 90b983c, GCC 12.2"
    CMSIS_NN = "TFLite Micro 90b983c, CMSIS-NN 4ab83cc, GCC 12.2, optimized for speed"
    ESP_NN = "esp-tflite-micro 1.4.0, ESP-NN 1.2.3, optimized"
    ESPHOME = "esp-tflite-micro 1.3.3~1, ESP-NN 1.1.2"


class Simd(Enum):
    """A core's vector instructions, by which a library picks its kernels and their scratch."""

    NONE = auto()
    DSP = auto()
    HELIUM = auto()
    S3 = auto()
    P4 = auto()


class Build(NamedTuple):
    """One configuration of TFLite Micro. All chips with the same build need the same arena."""

    family: str
    description: str
    library: Library
    simd: Simd = Simd.NONE
    has_wide_enums: bool = False  # an enum takes four bytes, and not one
    pointer_bytes: int = 4
    caveat: str = ""
    # True only for a chip that is known to have no NPU. The name of a core does not tell.
    lacks_an_npu: bool = False


REFERENCE = Build("Any core", "32-bit Arm with the reference kernels", Library.REFERENCE)
HOST = REFERENCE._replace(pointer_bytes=8)  # as in the `tflite-micro` wheel

_M3 = Build("Cortex-M", "CMSIS-NN without DSP instructions", Library.CMSIS_NN)
_M4 = Build("Cortex-M", "CMSIS-NN with DSP instructions", Library.CMSIS_NN, Simd.DSP)
_M55 = Build("Cortex-M", "CMSIS-NN with Helium", Library.CMSIS_NN, Simd.HELIUM)
_ESP32 = Build(
    "Espressif", "ESP-NN's generic kernels", Library.ESP_NN, has_wide_enums=True, lacks_an_npu=True
)
_PICO_CAVEAT = "The Pico's own port of TFLite Micro may differ."


def _raspberry_pi(core: Build, name: str) -> Build:
    description = f"its {name} cores, with CMSIS-NN"
    return core._replace(
        family="Raspberry Pi", description=description, caveat=_PICO_CAVEAT, lacks_an_npu=True
    )


_BUILDS = {
    "reference": REFERENCE,
    "cortex-m0 cortex-m0plus cortex-m3 cortex-m23": _M3,
    "cortex-m4 cortex-m7 cortex-m33 cortex-m35p": _M4,
    "cortex-m52 cortex-m55 cortex-m85": _M55,
    "esp32 esp32-s2 esp32-c2 esp32-c3 esp32-c5 esp32-c6 esp32-h2": _ESP32,
    "esp32-s3": _ESP32._replace(description="ESP-NN's kernels for the S3", simd=Simd.S3),
    "esp32-p4": _ESP32._replace(description="ESP-NN's kernels for the P4", simd=Simd.P4),
    "esphome-s3": _ESP32._replace(
        description="ESPHome 2026.10's micro_wake_word on an S3",
        library=Library.ESPHOME,
        simd=Simd.S3,
    ),
    "rp2040": _raspberry_pi(_M3, "Cortex-M0+"),
    "rp2350": _raspberry_pi(_M4, "Cortex-M33"),
}
TARGETS = {name: build for names, build in _BUILDS.items() for name in names.split()}
EVERY_BUILD = "all"
ONE_OF_EACH_BUILD = {names.split()[0]: names.split() for names in _BUILDS}


def target_named(given: object) -> str:
    """Return a target's name, given any usual form of it, such as `Cortex-M0+` or `esp32s3`."""
    letters = re.sub(r"[\s_-]+", "", str(given).lower()).replace("m0+", "m0plus")
    letters = re.sub(r"^(?:cortex)?(m\d+(?:plus|p)?)f?$", r"cortex\1", letters)
    for name in (*TARGETS, EVERY_BUILD):
        if name.replace("-", "") == letters:
            return name
    families: dict[str, list[str]] = {}
    for name, build in TARGETS.items():
        families.setdefault(build.family, []).append(name)
    listed = " ".join(f"{family}: {', '.join(names)}." for family, names in families.items())
    raise TflopsError(f"{no_such('target', str(given), TARGETS, list_all=False)}. {listed}")
