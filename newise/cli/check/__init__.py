"""`newise check`."""
