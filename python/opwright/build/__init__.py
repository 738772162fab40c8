"""Internal: compiles sources, and keeps the results."""
