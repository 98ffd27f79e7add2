"""What a module is judged against: the model's own framework, or another of IREE's modules."""
