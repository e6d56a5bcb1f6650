"""Numerics on clean arrays that charts, combinations and estimators share."""
