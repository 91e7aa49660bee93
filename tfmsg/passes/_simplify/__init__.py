"""The passes of `simplify`. Start at `_run`, which lists them in their order."""
