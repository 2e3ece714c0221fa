"""An interpreter for loop IR that watches every access. It checks the lowering, and explains it.

`machine.Machine` runs a kernel's statements and collects `hazards`. `device` adds blocks, threads and queues.
"""
