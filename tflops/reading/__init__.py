"""Bytes to graph: the only package that knows flatbuffers and containers."""
