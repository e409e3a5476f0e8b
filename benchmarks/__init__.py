"""Races between brisknet's public API and its peers. Run `python -m benchmarks --help`."""
