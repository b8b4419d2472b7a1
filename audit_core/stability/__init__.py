"""Marginal and SHAP feature stability."""
