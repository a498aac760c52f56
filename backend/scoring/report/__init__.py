"""The HTML report on a set of scores."""
