"""Classical solvers. They verify the networks and never train them."""
