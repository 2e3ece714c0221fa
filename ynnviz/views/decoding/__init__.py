"""Pictures of a language model at work: a generation, its attention weights, and two decoders compared."""
