"""Where the file keeps its constants' data. None of that data is read here."""

from functools import partial

from tflops.base.errors import TflopsError
from tflops.base.graph import Constant
from tflops.reading.flatbuffer import Flatbuffer
from tflops.reading.tables import BufferFields, ExternalBufferFields, ModelFields


def read_buffers(file: Flatbuffer, root: int, model: ModelFields) -> list[Constant | None]:
    """The location and size of each buffer, or None for an empty one."""
    return file.each(partial(_buffer, file), root, model.buffers) or [None]


def _buffer(file: Flatbuffer, table: int) -> Constant | None:
    fields = file.fields(BufferFields, table)
    if fields.data:
        start, end = file.span(table, fields.data)
        if end > start:
            return Constant(start, end - start, True)
    if fields.offset:
        start, size = file.scalar(table, fields.offset, "Q"), file.scalar(table, fields.size, "Q")
        if start > 1 and size:
            require_weights(start + size, file.size)
            return Constant(start, size, inline=False)
    return None


def read_external_buffers(
    file: Flatbuffer, root: int, model: ModelFields, weights_size: int | None
) -> dict[int, Constant]:
    """Weights in another file, by id. `weights_size` is that file's size, where we have it."""

    def read(table: int) -> tuple[int, Constant]:
        fields = file.fields(ExternalBufferFields, table)
        start, size = file.scalar(table, fields.offset, "Q"), file.scalar(table, fields.length, "Q")
        if weights_size is not None:
            require_weights(start + size, weights_size)
        location = file.word(table, fields.group), start
        return file.word(table, fields.id), Constant(location, size, inline=False)

    return dict(file.each(read, root, model.external_buffers))


def require_weights(end: int, size: int) -> None:
    if end > size:
        raise TflopsError(f"truncated: its weights end at byte {end:,}, but it has {size:,}")
