"""The soak: the whole system under a flood, from one mishap to the next."""
