"""Pages of the feature-stability analysis."""
