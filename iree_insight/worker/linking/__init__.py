"""Reads a model's layers from its IR, and puts kernels of `iree_insight.linked` in their place."""
