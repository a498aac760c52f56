"""What tests need from Windows itself."""

import ctypes
import os
from contextlib import contextmanager

_DACL = 4


def _set_acl(path, text):
    security, descriptor = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        text, 1, ctypes.byref(descriptor), None
    )
    assert security.SetFileSecurityW(str(path), _DACL, descriptor)


@contextmanager
def closed_to_writing(folder):
    """An access control list lets everyone read the folder, and no one write in it."""
    _set_acl(folder, "D:P(A;;FRFX;;;WD)")
    try:
        assert os.access(folder, os.W_OK)  # Which is why the product may not ask this.
        yield
    finally:
        _set_acl(folder, "D:P(A;;FA;;;WD)")
