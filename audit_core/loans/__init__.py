"""The domain types that every analysis imports: loans, their schema, vintages and outcome counts."""
