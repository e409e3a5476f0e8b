"""Each file here holds one family's cases and PyTorch twins. `parity.cases` finds them all.

A file may define:

    CASES   A `Case` by its name. Each runs against finite differences, PyTorch and every build.
    TORCH   By the name of an operation, a function (layer, x, weights, mode) that gives its Z. x is
            a float64 tensor with the channels last, or a list of them for a layer that joins.
    KINKS   By the name of an operation whose slope can jump, a function (twin, x, z) that gives
            the distances from those jumps.
    PATHS   Those of its cases that pin a path through the kernels. They also run in bfloat16, and
            on several threads.

So a new layer takes a class in `brisknet.reference`, an entry in TORCH and a case.
"""
