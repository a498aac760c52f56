"""A backend command as a line that the user can paste into this system's shell."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence

_PLAIN_IN_CMD = re.compile(r"[\w.:/\\+@-]+")


def shell_line(words: Sequence[str], platform: str = sys.platform) -> str:
    """Quoted for cmd.exe on Windows, and for a POSIX shell elsewhere."""
    return " ".join(map(_for_cmd, words)) if platform == "win32" else shlex.join(words)


def _for_cmd(word: str) -> str:
    """`subprocess.list2cmdline` would leave `|` and `&` bare, and cmd.exe expands `%` even inside quotes."""
    if _PLAIN_IN_CMD.fullmatch(word):
        return word
    # Backslashes count only before a quote. A doubled quote is one quote, and keeps cmd.exe in its quotes.
    parts = (re.sub(r'(\\*)("|$)', r"\1\1\2\2", part) for part in word.split("%"))
    return "^%".join(f'"{part}"' for part in parts)
