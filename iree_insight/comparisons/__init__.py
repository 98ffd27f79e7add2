"""Comparisons: two sides, matched item by item, and the gate that judges their difference."""
