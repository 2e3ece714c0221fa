"""From loop IR to machine code.

`emit.emit` writes a kernel as LLVM IR, to be called as `interface` describes. `native` turns that into a
loaded function, and `cache` keeps the result. `expand` spells out the functions that no CPU has.
"""
