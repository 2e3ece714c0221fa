"""One graph on one set of inputs, tensor by tensor. `run.Run` is the way in.

`machine` takes the tensors from a runtime instead, `bodies` goes inside a branch or a loop, and `blocks` runs
parts of a graph again on other operands. `storage` knows the real numbers behind a tensor's elements.
"""
