"""What `scripts.make_models` makes the bundled weights from."""
