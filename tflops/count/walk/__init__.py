"""Walk the operators of a subgraph in order, and apply the rule of each.

A walk is like an inference that computes shapes and costs instead of data. Start reading at
`walker`.

- `operator` and `outputs` work out one operator's cost and outputs.
- `loops` and `trend` count WHILE loops.
- `variables` tracks resource variables, and `call_graph` says which subgraph calls which.
- `trace` has the records that a walk produces, and `work_limit` keeps it from running too long.
"""
