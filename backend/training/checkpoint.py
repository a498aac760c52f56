"""The state from which a stopped run goes on: plain arrays and JSON in one file, with nothing pickled."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from backend.errors import RSDetectorError
from backend.files import replacing

_RECORD = "record.json"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    identity: dict[str, Any]
    """The options and labels of the run, as JSON types. A state resumes only the run that wrote it."""

    def save(self, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
        arrays: dict[str, Any] = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        text = json.dumps({"identity": self.identity, "record": record})
        arrays[_RECORD] = np.frombuffer(text.encode(), np.uint8)
        with replacing(self.path) as staged, staged.open("wb") as file:
            np.savez(file, **arrays)

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                stored = json.loads(arrays[_RECORD].tobytes())
                tensors = {name: torch.from_numpy(arrays[name]) for name in arrays.files if name != _RECORD}
            identity, record = stored["identity"], stored["record"]
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
            raise RSDetectorError(f"{self.path} is damaged. Train again without --resume.") from None
        changed = [
            key for key, value in json.loads(json.dumps(self.identity)).items() if identity.get(key) != value
        ]
        if changed:
            raise RSDetectorError(
                f"{self.path} belongs to a run that differs in: {', '.join(changed)}. Repeat that run's "
                "command with --resume, or start afresh without it."
            )
        return tensors, record
