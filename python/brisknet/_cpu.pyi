"""The CPU probe. It is compiled for the baseline, so importing it is safe on any CPU."""

def supported_isas() -> list[str]:
    """Return the instruction sets that this CPU can run, best first."""
