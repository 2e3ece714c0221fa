"""The interpreter's extension to device programs: blocks, threads, warps, channels and queues.

The way in is `simulator`. `concurrent` interleaves the threads, and the other modules are what they wait on.
"""
