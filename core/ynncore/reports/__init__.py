"""What a schedule does, as data for the views. Nothing here changes a schedule or compiles one.

`dataflow` gives it from afar, and `kernel_facts` one kernel in numbers, with `labels` to name the stages.
`outline` is the full code, `frames` the animation, and `tracing` a run that checks every access.
"""
