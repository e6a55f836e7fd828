"""Graph to report: shapes, control flow, parameters, memory and blocks."""
