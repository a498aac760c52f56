"""A reporter that keeps what it is told."""

from backend.reporting import Reporter


class Recorder(Reporter):
    def __init__(self):
        self.lines, self.warnings, self.events = [], [], {}

    def info(self, text):
        self.lines.append(text)

    def warn(self, text):
        self.warnings.append(text)

    def data(self, event, **fields):
        self.events[event] = fields
