"""Writing a file so that it is whole or absent."""

import os
from pathlib import Path


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Write bytes under another name first, and then put them in place."""
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(content)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(
            f"{path} cannot be written ({error.strerror}): it takes {len(content) / 1e6:,.1f} MB. "
            "Free some space, or choose another folder."
        ) from error
    os.replace(partial, path)
