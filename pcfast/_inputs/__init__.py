"""Rows as users hold them: reading their columns, and encoding them as numbers."""
