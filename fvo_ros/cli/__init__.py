"""The `fvo` command."""
