"""Models that are spelt out in source code. Start at `arrays`."""
