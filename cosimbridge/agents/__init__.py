"""Which policy acts for which node, where it runs, and how it is saved."""
