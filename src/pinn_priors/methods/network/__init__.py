"""The network method: it chooses, trains and grows networks until they meet a tolerance."""
