"""Reference optima of control problems in state space."""
