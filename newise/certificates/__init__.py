"""Writes proofs that `newise.checker` can check."""
