"""Charts: maps from a target's feature space into a reference's.

`ChartMap` (chart.py) and `ChartObjective` (objective.py) are the two doors, and inputs.py checks for both.
fit.py is the flow: choose and scale the rows (samples/), take a start (starts.py), descend on a problem
(problems/, descent.py), and keep the chart of the best quality (quality.py). A fitted chart is one of maps/.
"""
