"""Our own CPU kernels: C++ that is specialised for one layer, and linked into IREE's module.

A layer is a `Nest` of loops round an expression. It has several rival implementations, from which
the tuner chooses. Nothing here imports IREE: `worker/linking/` reads layers from a model's IR.
"""
