"""The ynnviz engine: it returns data and draws nothing.

A `graph` of `ops` is rewritten by `passes`, flattened to `stages`, given a `schedule`, lowered to loops by
`lower`, compiled by `codegen` and run by `runtime`. All of them speak `ir`.
docs/internals/walkthrough.md follows one convolution through them.
"""
