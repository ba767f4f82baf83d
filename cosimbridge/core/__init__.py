"""Routing, the barrier and seeds. No sockets, threads, clocks or protobuf."""
