"""The instant learner: a small head fitted on the bundled backbone's frozen features, with no torch."""
