from ynncore.interpret.evaluate import evaluate


def run(graph, arrays):
    """The outputs in order, for inputs in order."""
    return list(evaluate(graph, dict(zip(graph.inputs, arrays, strict=True))).values())
