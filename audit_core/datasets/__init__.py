"""Synthetic and public loan datasets."""
