"""Keeping credentials out of logs, diagnostics and copied commands."""

import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"`)]+")
_KEY_VALUE = re.compile(r"(?i)\b(password|pwd|passwd|token|api_?key)=('[^']*'|\S+)")


def redact(text: str) -> str:
    """Blank the user, password and query of each URL, and passwords in connection strings."""
    return _KEY_VALUE.sub(r"\1=***", _QUERY.sub(r"\1***", _USER_INFO.sub("***@", text)))
