"""One module for each label format, which reads it and, where labels can be exported to it, writes it."""
