"""Work out how large a file is when it is compressed for download."""

import zlib

from tflops.reading.data import Bytes

_SAMPLES = 64
_SAMPLE_BYTES = 2**13


def compressed_size(data: Bytes) -> tuple[int, bool]:
    """Return the size under deflate, and whether it is exact.

    Deflate takes far longer than counting a model, so a large file is judged by samples of it.
    """
    if data.size <= _SAMPLES * _SAMPLE_BYTES:
        return len(zlib.compress(data.read(0, data.size))), True
    stride = data.size // _SAMPLES
    starts = [i * stride + (stride - _SAMPLE_BYTES) // 2 for i in range(_SAMPLES)]
    sampled = sum(len(zlib.compress(data.read(start, _SAMPLE_BYTES))) for start in starts)
    return sampled * data.size // (_SAMPLES * _SAMPLE_BYTES), False
