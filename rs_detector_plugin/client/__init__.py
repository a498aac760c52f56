"""What the panels and algorithms ask of the long-lived backend process."""
