"""Parse a `.tflite` flatbuffer into a `Model`. This package knows the schema, but not files."""
