"""Structures that span several operators. Finding one changes no count of work."""
