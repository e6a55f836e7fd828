"""The schema's tables, each with its fields in order, up to the last one that tflops reads."""

from tflops.reading.flatbuffer import Fields


class ModelFields(Fields):
    version: int
    operator_codes: int
    subgraphs: int
    description: int
    buffers: int
    metadata_buffer: int
    metadata: int
    signature_defs: int
    external_buffer_groups: int
    external_buffers: int


class SubgraphFields(Fields):
    tensors: int
    inputs: int
    outputs: int
    operators: int
    name: int


class OperatorCodeFields(Fields):
    deprecated_builtin_code: int
    custom_code: int
    version: int
    builtin_code: int


class OperatorFields(Fields):
    opcode_index: int
    inputs: int
    outputs: int
    builtin_options_type: int
    builtin_options: int
    custom_options: int
    custom_options_format: int
    mutating_variable_inputs: int
    intermediates: int
    large_custom_options_offset: int
    large_custom_options_size: int
    builtin_options_2_type: int
    builtin_options_2: int


class OptionsFields(Fields):
    """Any table of options. The `tflite` package names their fields."""


class TensorFields(Fields):
    shape: int
    type: int
    buffer: int
    name: int
    quantization: int
    is_variable: int
    sparsity: int
    shape_signature: int
    has_rank: int
    variant_tensors: int
    external_buffer: int


class QuantizationFields(Fields):
    min: int
    max: int
    scale: int
    zero_point: int
    details_type: int
    details: int
    quantized_dimension: int


class BlockwiseFields(Fields):
    scales: int
    zero_points: int


class SparsityFields(Fields):
    traversal_order: int
    block_map: int
    dim_metadata: int


class DimensionFields(Fields):
    format: int
    dense_size: int
    array_segments_type: int
    array_segments: int
    array_indices_type: int
    array_indices: int


class IndexVectorFields(Fields):
    values: int


class BufferFields(Fields):
    data: int
    offset: int
    size: int


class ExternalBufferFields(Fields):
    id: int
    group: int
    offset: int
    length: int


class MetadataFields(Fields):
    name: int
    buffer: int


class SignatureFields(Fields):
    inputs: int
    outputs: int
    signature_key: int
    deprecated_tag: int
    subgraph_index: int


class TensorMapFields(Fields):
    name: int
    tensor_index: int
