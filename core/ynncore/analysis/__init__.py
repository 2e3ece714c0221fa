"""Facts about expressions and loops, found without running them.

`in_bounds` proves that reads stay inside their arrays, `padding` recognises a padded read, and
`reducer_laws` tries a user's reducer. `loop_ranges` bounds what a loop nest touches, for the pictures.
"""
