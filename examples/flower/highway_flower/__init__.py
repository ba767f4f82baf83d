"""The highway on Flower."""
