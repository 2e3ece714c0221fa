"""Post-training quantization. Start at `rewrite`.

`calibration` finds the ranges of activations, `choice` picks the nodes that move to integers, and `weights`
and `embeddings` turn the constants into integers.
"""
