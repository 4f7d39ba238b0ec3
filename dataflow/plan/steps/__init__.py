"""One file for each step of `Dataset`: its node, and the reader that the node opens."""
