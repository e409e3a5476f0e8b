"""From values to the matrix that the networks take."""
