"""The daemon: it binds the addresses, wires the parts, and starts and stops them."""
