"""From an ONNX model to a graph. The way in is `reading`.

`steps` flattens the nodes, and `model` imports each in turn: by its converter in `converters` or `contrib`,
else by the function that defines it (`definitions`), else as a stand-in that cannot run (`unknown`).
A converter sees its node through `call`.
"""
