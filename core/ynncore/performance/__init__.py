"""What a profile means: each operator's time, each kernel's share of its limit, and what holds it back.

Start at `measurement.Measurement`, which is a profile with the code behind it. `what_if.Bench` makes more of
them at other settings. `parts` adds figures up by module and by `roles`, `diagnosis` finds `causes`, and
`memory_use` accounts for memory. All of it is data, which `ynnviz.views` puts into words and pictures.
"""
