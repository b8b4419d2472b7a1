"""The validation tests of a lender's model, their rating under its policy, and the model's status."""
