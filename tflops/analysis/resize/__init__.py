"""Follow axes through a graph, to give the model other sizes."""
