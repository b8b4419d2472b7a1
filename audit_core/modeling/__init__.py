"""Estimators, their preprocessing and training, and scorers."""

# What a worker process imports for a fit.
WORKER_MODULES = ("audit_core.modeling.estimators", "scipy.sparse", "scipy.special", "threadpoolctl")
