"""The tracing interpreter, which runs loop IR on real values and watches every access."""
