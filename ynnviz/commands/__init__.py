"""The subcommands of `ynnviz`."""
