"""Read the parts of a file that no inference needs: all of its buffers, and its metadata."""

from functools import partial
from typing import NamedTuple

from tflops.base.graph import Constant
from tflops.reading.data import Bytes
from tflops.reading.flatbuffer import Flatbuffer
from tflops.reading.model import read_metadata
from tflops.reading.tables import ModelFields
from tflops.reading.tensors import read_buffers


class Contents(NamedTuple):
    buffers: list[Constant]  # those that are not empty
    metadata: list[tuple[str, Constant]]  # each entry's name, and its buffer
    description: str


def read_contents(data: Bytes) -> Contents:
    with Flatbuffer(data) as file:
        model = file.fields(ModelFields, root := file.root())
        buffers = read_buffers(file, root, model)
        entries = file.each(partial(read_metadata, file), root, model.metadata)
        description = file.text(root, model.description)
    metadata = [(name, buffers[index]) for name, index in entries if index < len(buffers)]
    return Contents(
        buffers=list(filter(None, buffers)),
        metadata=[(name, buffer) for name, buffer in metadata if buffer],
        description=description,
    )
