"""The early warning: a projection of a young vintage's default rate from its first delinquencies."""
