"""The result file and the other output formats."""
