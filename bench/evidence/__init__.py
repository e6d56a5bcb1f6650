"""The experiments behind docs/results.md. Run `python -m bench.evidence --help` in the checkout."""
