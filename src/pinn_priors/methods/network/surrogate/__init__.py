"""What the network method adds to train one network for all values of the parameters."""
