"""A program together with all that it starts, so that a kill reaches its workers too."""

from __future__ import annotations

import sys
from typing import Any, ClassVar

if sys.platform == "win32":
    import ctypes
    import weakref
    from ctypes.wintypes import HANDLE

    _CREATE_NO_WINDOW, _CREATE_SUSPENDED = 0x08000000, 0x4
    _kernel = ctypes.WinDLL("kernel32")  # Our own copy, since other plugins share `ctypes.windll`.
    _kernel.CreateJobObjectW.restype = HANDLE

    class ProcessGroup:
        """A job object. The program starts suspended, so that it is in the job before it starts others.

        The job does not end with QGIS, since a trainer must still save its model.
        """

        OPTIONS: ClassVar[dict[str, Any]] = {"creationflags": _CREATE_NO_WINDOW | _CREATE_SUSPENDED}

        def __init__(self, leader: Any) -> None:
            self._job, process = HANDLE(_kernel.CreateJobObjectW(None, None)), HANDLE(leader._handle)
            weakref.finalize(self, _kernel.CloseHandle, self._job)
            # Where a policy forbids jobs, this fails, and the program runs without one.
            _kernel.AssignProcessToJobObject(self._job, process)
            if ctypes.WinDLL("ntdll").NtResumeProcess(process):  # Popen has closed its thread's handle.
                leader.kill()

        def kill(self) -> None:
            _kernel.TerminateJobObject(self._job, 1)

else:
    import os
    import signal
    from contextlib import suppress

    class ProcessGroup:
        """The process group that the program leads."""

        OPTIONS: ClassVar[dict[str, Any]] = {"start_new_session": True}

        def __init__(self, leader: Any) -> None:
            self._pid = leader.pid

        def kill(self) -> None:
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
