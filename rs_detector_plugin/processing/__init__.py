"""One algorithm per job. The panels run jobs only through these."""
