"""The live page. It holds no data of its own, so it needs no token."""
