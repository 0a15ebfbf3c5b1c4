"""Reading what a zip container holds, such as an XLSX or a DOCX, within fixed bounds."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

MAX_UNPACKED_BYTES = 100_000_000
MAX_MEMBERS = 10_000
MAX_NESTING = 3
_ENCRYPTED = 1
_TAG = re.compile(rb"<[^<>]*+>")
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


class Unsearchable(Exception):
    """Its message says why, as in "is damaged"."""


def unpacked(content: bytes) -> Iterator[bytes]:
    """Each member at any depth, and the text of each that is XML. Nothing, if `content` is no zip."""
    size = count = 0

    def members(packed: bytes, depth: int) -> Iterator[bytes]:
        nonlocal size, count
        if not (packed.startswith(b"PK\3\4") or zipfile.is_zipfile(io.BytesIO(packed))):
            return
        if depth > MAX_NESTING:
            raise Unsearchable(f"nests zips more than {MAX_NESTING} deep")
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            entries = archive.infolist()
            size, count = size + sum(entry.file_size for entry in entries), count + len(entries)
            if size > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
                raise Unsearchable(f"unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB or {MAX_MEMBERS:,} files")
            for entry in (entry for entry in entries if not entry.flag_bits & _ENCRYPTED):
                # Only for these does zipfile stop at the size that is asked for, whatever the entry really holds.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Unsearchable("is compressed by another method than deflate")
                with archive.open(entry) as stream:
                    yield (member := stream.read(entry.file_size + 1))
                if entry.filename.endswith(".xml"):
                    # Word splits a word between elements wherever it was edited.
                    yield _TAG.sub(b"", member)
                yield from members(member, depth + 1)

    try:
        yield from members(content, 1)
    except _DAMAGED as error:
        raise Unsearchable("is a damaged zip") from error
