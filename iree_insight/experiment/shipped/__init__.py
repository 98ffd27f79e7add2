"""Files that are copied into a written folder. They run there, and this package imports none."""
