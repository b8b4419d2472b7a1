"""The five-layer drift audit and its rules."""
