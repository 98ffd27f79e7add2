"""Runs a compiled module under IREE's profiler, and gives a `Measurement`."""
