"""Gaussian-kernel statistics, matrices and the Nyström map."""
