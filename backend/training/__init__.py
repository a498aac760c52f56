"""From labelled scenes to a model file: samples, assignment, losses, recipes and the loop."""
