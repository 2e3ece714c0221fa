"""Where two sides part. `comparison.Comparison` is the way in.

`align` and `references` pair the tensors into `sides.Sides`. `measure` runs both and sums the errors, which
`findings` holds against what the types allow. `blame` names the first fault, `costs` ranks the layers,
`reasons` and `diagnose` say why. `keep_in_float` and `conventions` are searches built on the same parts.
"""
