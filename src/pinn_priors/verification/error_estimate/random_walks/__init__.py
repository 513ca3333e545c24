"""The error of a high-dimensional solution, by the Feynman-Kac formula of its linearized equation."""
