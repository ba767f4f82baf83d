"""The parts that the built-in learners are made of."""
