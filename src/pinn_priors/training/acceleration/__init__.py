"""Speed-ups that preserve training's results: the quadrature shortcut, compilation and CUDA graphs."""
