"""The fault harness: `make chaos`. Everything that it starts is on loopback, and ends with it.

`load` enqueues a seeded mix of the work in `jobs`, and its `customers` answer the `waiting_jobs`. `faults` breaks the
`rig` meanwhile, and `checker` then holds the handlers' own `record` against the promises.
"""
