"""Checkpoints on disk: a zip archive of a JSON header and named NumPy arrays, with no pickle.

Version 1 is described in docs/formats.md.
"""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.storage import check_document, write_atomically

VERSION = 1
MAX_BYTES = 2**35
_HEADER = "header.json"


def write_checkpoint(path: Path, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    content = io.BytesIO()
    archive = zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    try:
        document = {"format": "thalweg checkpoint", "version": VERSION, **header}
        archive.writestr(_HEADER, json.dumps(document, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)
        archive.close()
    finally:
        archive.fp = None  # Closed with a member half open, it would raise an error in place of Ctrl-C.
    write_atomically(path, content.getvalue())


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Raises ValueError, with the reason, for anything but a whole checkpoint."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 30} GiB, which is the limit")
            header = json.loads(archive.read(_HEADER))
            # Reading a member whole checks its CRC.
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
                if name != _HEADER
            }
        except Exception as error:  # zipfile, zlib, json and NumPy each have their own ways to fail.
            raise ValueError(f"{path} is damaged, or is not a Thalweg checkpoint: {error}") from None
    return check_document(header, path, "checkpoint", VERSION), arrays
