"""Pairs a module's tensors and times with a reference's, layer by layer."""
