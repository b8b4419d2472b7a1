"""Feature stability: the quadrants, one feature in detail, selection and the out-of-time check."""
