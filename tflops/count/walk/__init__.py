"""Walk the operators from an entry point, and apply the rule of each. Start at `walker`."""
