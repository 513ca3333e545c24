"""Integration, scaling and sensitivities of problems in state space."""
