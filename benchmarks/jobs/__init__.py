"""Every job, timed through every interface: python -m benchmarks.jobs"""
