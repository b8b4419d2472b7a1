"""Text, charts and tables shared by the pages, the walkthrough and the report."""
