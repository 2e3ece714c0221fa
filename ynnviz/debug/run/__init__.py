"""One graph on one set of inputs, tensor by tensor."""
