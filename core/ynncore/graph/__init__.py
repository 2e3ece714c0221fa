"""Values, nodes and graphs, and the protocol that operators follow."""
