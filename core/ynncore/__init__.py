"""The ynnviz engine: it returns data and draws nothing."""
