"""What helps to set a model up."""
