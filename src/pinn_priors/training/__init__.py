"""Objectives, samplers, optimizers and the training loop. None of them may import a reference solver."""
