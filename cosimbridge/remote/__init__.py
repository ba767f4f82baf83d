"""Agents in other processes: the server in front of a master, and its clients."""
