"""The language as Python objects. Each operation is one step of the native builder, which has the rules."""
