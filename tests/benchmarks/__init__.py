"""The benchmark: `make bench`, or `make bench ARGS="--help"`.

`problems` and `workloads` describe what is trained, `contenders` trains it with each library, and `calls`
holds other work. `jobs` runs in child processes, which `runner` starts, and `sections` makes the tables.
"""
