"""Paths, URLs, archives, bundles and C arrays to the bytes of each model."""
