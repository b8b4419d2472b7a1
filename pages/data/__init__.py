"""The Upload, Runs and Portfolios pages."""
