"""Fitted charts, as plain arrays that map rows and are saved."""
