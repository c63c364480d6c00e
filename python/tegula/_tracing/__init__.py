"""Runs a Python function to record a kernel.

    signature ─▶ tracer ─▶ the function, rewritten ─▶ statements, loops, branches ─▶ `_lang` ─▶ the builder
                    └▶ watch: what the trace read, for each launch to compare

`source` finds a function's text and `rewrite` puts calls around its `for` and `if`. Bodies stay where they
are, and those calls read and set its variables through their cells (`state`).
"""
