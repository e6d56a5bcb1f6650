"""Improving scores from reference scores and labels, on arrays alone."""
