"""The fields of the schema's tables that tflops reads. A slot is a field's place in its table."""

from enum import IntEnum


class ModelSlot(IntEnum):
    OPERATOR_CODES = 1
    SUBGRAPHS = 2
    DESCRIPTION = 3
    BUFFERS = 4
    METADATA = 6
    SIGNATURE_DEFS = 7
    EXTERNAL_BUFFERS = 9


class SubgraphSlot(IntEnum):
    TENSORS = 0
    INPUTS = 1
    OUTPUTS = 2
    OPERATORS = 3
    NAME = 4


class OperatorCodeSlot(IntEnum):
    DEPRECATED_BUILTIN_CODE = 0
    CUSTOM_CODE = 1
    BUILTIN_CODE = 3


class OperatorSlot(IntEnum):
    OPCODE_INDEX = 0
    INPUTS = 1
    OUTPUTS = 2
    BUILTIN_OPTIONS_TYPE = 3
    BUILTIN_OPTIONS = 4
    CUSTOM_OPTIONS = 5
    LARGE_CUSTOM_OPTIONS_OFFSET = 9
    LARGE_CUSTOM_OPTIONS_SIZE = 10
    BUILTIN_OPTIONS_2_TYPE = 11
    BUILTIN_OPTIONS_2 = 12


class TensorSlot(IntEnum):
    SHAPE = 0
    TYPE = 1
    BUFFER = 2
    NAME = 3
    QUANTIZATION = 4
    IS_VARIABLE = 5
    SPARSITY = 6
    SHAPE_SIGNATURE = 7
    HAS_RANK = 8
    EXTERNAL_BUFFER = 10


class QuantizationSlot(IntEnum):
    MIN = 0
    MAX = 1
    SCALE = 2
    ZERO_POINT = 3
    DETAILS_TYPE = 4
    DETAILS = 5


class BlockwiseSlot(IntEnum):
    SCALES = 0
    ZERO_POINTS = 1


class SparsitySlot(IntEnum):
    DIM_METADATA = 2


class DimensionSlot(IntEnum):
    ARRAY_SEGMENTS_TYPE = 2
    ARRAY_SEGMENTS = 3
    ARRAY_INDICES_TYPE = 4
    ARRAY_INDICES = 5


class IndexVectorSlot(IntEnum):
    VALUES = 0


class BufferSlot(IntEnum):
    DATA = 0
    OFFSET = 1
    SIZE = 2


class ExternalBufferSlot(IntEnum):
    ID = 0
    GROUP = 1
    OFFSET = 2
    LENGTH = 3


class MetadataSlot(IntEnum):
    NAME = 0
    BUFFER = 1


class SignatureSlot(IntEnum):
    INPUTS = 0
    OUTPUTS = 1
    KEY = 2
    SUBGRAPH_INDEX = 4


class TensorMapSlot(IntEnum):
    NAME = 0
    TENSOR_INDEX = 1
