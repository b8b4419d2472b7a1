"""Pages of the verdict and the five audit layers."""
