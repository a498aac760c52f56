"""From labelled scenes to batches of augmented crops."""
