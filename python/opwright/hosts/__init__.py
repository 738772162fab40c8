"""Internal: the Python side of each host. It asks the engine, and decides nothing itself."""
