"""Reads and checks users' data."""
