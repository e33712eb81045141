"""What `tilebook notebooks DIR --solutions` wrote in release 0.1.0, byte for byte."""

import tarfile
from functools import cache
from pathlib import Path


@cache
def released_files():
    with tarfile.open(Path(__file__).with_name("release-0.1.0.tar.xz")) as archive:
        return {
            member.name.removeprefix("./"): archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }


def released_pages():
    names = (name for name in released_files() if name.endswith(".ipynb"))
    return [name.removesuffix(".ipynb") for name in names]


def unpack_release(folder):
    for name, data in released_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
