"""A PyTorch module's own run as a reference. `recording.against_module` is the way in.

`hooks` watches the run, `pairing` finds the graph's tensor for each of the module's, and `differences` looks
at the layers behind a pair that disagrees.
"""
