"""From a loss to new weights, in one process or several."""
