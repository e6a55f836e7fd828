"""One flatbuffer to a graph. This package knows the schema, and nothing of files."""
