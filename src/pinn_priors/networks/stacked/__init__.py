"""Fast Taylor-mode passes through perceptrons, on all components of a jet at once and without autograd."""
