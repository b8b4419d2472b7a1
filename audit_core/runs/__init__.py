"""Planning, executing, resuming and verifying runs."""
