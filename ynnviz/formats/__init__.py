"""Reading models and other runtimes' profiles, and writing models.

`load` recognises a source and hands it to `onnx`, `tflite` or `pytorch`. Those share `shapes` for the inputs,
`folding` for arithmetic on sizes, `converter` for a node's arguments and `naming` for the result. `export`
writes ONNX, and `files` does the reading and writing itself.
"""
