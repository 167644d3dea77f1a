"""Restates a property as problems that the engine can search, and checks what it finds."""
