"""What stands behind a `Network`."""
