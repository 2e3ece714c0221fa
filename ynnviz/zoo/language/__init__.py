"""Language models. `model` is the transformer, and the rest reads the files that it is published as."""
