"""The rows that a chart is fitted on: which they are, and their units and axes."""
