"""A kernel, opened: loops as nested frames, a card for each stage, and the buffers between the cards.

`frames.kernel_row` is the way in. Nothing here knows an operator: it draws `reports.kernel_facts`.
"""
