"""The only code that touches a socket."""
