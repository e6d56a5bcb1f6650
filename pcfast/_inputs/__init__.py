"""Checks at the public door, and rows as users hold them: reading their columns and encoding them."""
