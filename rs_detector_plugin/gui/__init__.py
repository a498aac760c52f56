"""The panels and dialogs, and the widgets that they share."""
