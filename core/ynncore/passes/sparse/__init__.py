"""Pruning, and running pruned layers as sparse code.

`prune` makes the zeros. `roles` and `clusters` find where sparse code pays, and `rewrite` puts it there.
"""
