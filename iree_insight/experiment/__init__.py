"""The one way that a module is run.

    Workload + Candidate ─► build ─► Runner ─► check ─► compare ─► Record

A trial, a sweep's point and a tuning step differ only in the candidates that they propose.
"""
