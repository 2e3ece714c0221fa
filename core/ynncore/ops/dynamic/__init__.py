"""Operators whose results have sizes that come from data, and the inherently serial ones.

Such a size is a symbol that one node binds when it runs. `sizes.DataSizes` hands out the symbols, and ties
the nodes that use each one to the node that binds it.
"""
