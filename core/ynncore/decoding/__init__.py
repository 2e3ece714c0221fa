"""Running a language model token by token.

`model` finds the ids, caches and logits of a graph. `code` compiles it for prompts and for steps, and a
`session` runs that code on one cache. `generating` is the loop, and `costs` says where a step's time goes.
"""
