"""The state from which a stopped run is resumed: one safetensors file, with JSON in its metadata."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from backend.errors import RSDetectorError
from backend.files import replacing, write_failure


@dataclass(frozen=True)
class Checkpoint:
    """The file `MODEL.resume` of one run."""

    path: Path
    identity: dict[str, Any]
    """The options and labels of the run, as JSON types. A file resumes only the run that wrote it."""

    def save(self, tensors: dict[str, Tensor], record: dict[str, Any]) -> None:
        """Replace the file in one step with these tensors and a `record` of JSON types."""
        packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        metadata = {"identity": json.dumps(self.identity), "record": json.dumps(record)}
        try:
            with replacing(self.path) as staged:
                save_file(packed, staged, metadata)
        except SafetensorError as error:
            raise write_failure(self.path, error) from error

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the record that were saved.

        Raises:
            RSDetectorError: If the file is damaged, has an earlier format or belongs to another run.
        """
        try:
            with safe_open(self.path, "pt") as file:
                identity, record = (json.loads(file.metadata()[key]) for key in ("identity", "record"))
                # Windows cannot replace a file while a tensor still maps it.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        except (OSError, ValueError, KeyError, TypeError, SafetensorError):
            cause = (
                "was written by an earlier version of RS Detector, and this version cannot resume it"
                if zipfile.is_zipfile(self.path)
                else "is damaged"
            )
            raise RSDetectorError(
                f"{self.path} {cause}. Train again with --overwrite in place of --resume."
            ) from None
        expected = json.loads(json.dumps(self.identity))
        if changed := [key for key, value in expected.items() if identity.get(key) != value]:
            raise RSDetectorError(
                f"{self.path} belongs to a run that differs in: {', '.join(changed)}. Repeat that run's "
                "command with --resume, or start again with --overwrite."
            )
        return tensors, record
