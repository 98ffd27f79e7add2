"""Stores a model's weights in a narrower format, and has their readers widen them."""
