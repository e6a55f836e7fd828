"""What every other folder uses: errors, bounds, units, text, and a model as plain values."""
