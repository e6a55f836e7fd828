"""Language models: decoders, placeholder sizes, masks, and the cost of a token."""
