"""The tile sizes of XNNPACK's matrix kernels, which differ from CPU to CPU.

A kernel computes a tile of `rows` pixels by `columns` output channels, and reads `depth` input
channels at a time. Packed weights are padded to whole tiles, which is the main reason why RAM is a
range. The figures are from XNNPACK's `gemm-config.c` and `dwconv-config.c`, for 64-bit CPUs.
"""

from typing import NamedTuple


class Tile(NamedTuple):
    columns: int
    depth: int
    narrow_columns: int = 0  # used instead if a layer has fewer output channels than `columns`

    def columns_for(self, channels: int) -> int:
        is_narrow = self.narrow_columns and channels < self.columns
        return self.narrow_columns if is_narrow else self.columns


MAX_TILE_ROWS = 16

FLOAT_TILES = (
    Tile(8, 1, narrow_columns=2),  # Arm
    Tile(16, 1, narrow_columns=8),  # AVX2
    Tile(32, 1, narrow_columns=16),  # AVX-512
)
UINT8_TILES = (
    Tile(16, 1),  # Arm
    Tile(8, 8),  # AVX2
    Tile(16, 8),  # AVX-512
)
INT8_TILES = (
    Tile(16, 4),  # Arm with dot products
    Tile(16, 8),  # Arm with I8MM, and AVX-512
    Tile(8, 8),  # AVX2, and older Arm cores
    Tile(64, 4),  # AMX
)
# A dense layer that quantizes its input as it runs has one more kernel, from Arm's KleidiAI.
DYNAMIC_DENSE_TILES = (*INT8_TILES, Tile(4, 32))

# A depthwise kernel has a fixed number of taps. A smaller window is padded to the next of these.
DEPTHWISE_TAPS = {"float32": (3, 4, 9, 25), "int8": (3, 9, 25), "uint8": (9, 25)}
DEPTHWISE_CHANNELS = (8, 32)  # of its tile, on Arm and with AVX-512
