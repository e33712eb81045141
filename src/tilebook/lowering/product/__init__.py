"""A product on a CPU: blocks that fit the caches, and a list of calls that do them."""
