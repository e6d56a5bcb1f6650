"""Charts: maps from the target's feature space into a reference domain's."""
