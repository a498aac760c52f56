"""The HTML report on a count."""
