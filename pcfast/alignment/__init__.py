"""Charts: maps from a target's feature space into a reference's."""
