"""Synthetic twins of a real table: new people, in its own columns and units. A twin is not private.

The real table and its twin are both a `data.tables.table.CleanTable`. Its `features` are float64 or string columns,
null where missing, and its `types` say which numbers are dates (in days) or booleans. Its `label` is a string.

`people` learns how people differ, and draws new ones. `copula`, `cart` and `smote` are baselines, each with a function
`draw(real, rows, rng)`. They make rows and no people, so `generators` deals their rows to people at random.
"""
