"""What an analysis finds, as plain values. Start at `figures`."""
