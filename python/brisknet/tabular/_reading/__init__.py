"""From what users hold to values: tables, their cells, and the notations of their text."""
