"""When float32 rows may be rounded to 16-bit integers, and whether a result then kept its budget.

Rounding moves each entry of each row by its own small random amount, so a result's error is a sum of many
independent ones. A forecast decides whether to try. Once the result is there, an estimate of its error
decides whether it stands. Sizes here are in a frame's units, where k = 2^(-|a - b|² / 2).
"""
