"""Files that are downloaded once, and checked against their hashes."""

import os
from pathlib import Path

import pooch


def fetch(url: str, sha256: str, place: str) -> Path:
    """The file at `url`, or its copy at `place` within the folder that `SCCOMP_BAYES_DATA` names."""
    if folder := os.environ.get("SCCOMP_BAYES_DATA"):
        path = Path(folder).expanduser() / place
        if not path.is_file():
            raise FileNotFoundError(f"SCCOMP_BAYES_DATA is set, but there is no {path}. Unset it to download the file.")
        if pooch.file_hash(path) != sha256:
            raise ValueError(
                f"{path} is not the authors' file: its hash differs. Replace it, or unset SCCOMP_BAYES_DATA."
            )
        return path
    try:
        name = "_".join(place.split("/")[1:])
        return Path(pooch.retrieve(url, f"sha256:{sha256}", name, pooch.os_cache("sccomp-bayes")))
    except OSError as error:
        raise OSError(
            f"Could not download {url}. Without a network, put it at {place} in a folder, and name that folder in the "
            "environment variable SCCOMP_BAYES_DATA."
        ) from error
