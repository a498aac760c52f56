"""What is made of a result: counts with intervals, zone tables, reports, and change between dates."""
