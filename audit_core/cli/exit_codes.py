"""The exit codes of every command."""

# A condition of --fail-on matched, or a verification found a difference.
EXIT_ALARM = 1
EXIT_BAD_INPUT = 2
EXIT_FAILURE = 3
