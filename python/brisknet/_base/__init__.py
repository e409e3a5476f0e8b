"""What every other part builds on: checks of settings, type names and the native module."""
