"""Download the published models and samples that tests and benchmarks use.

A file that cannot be had is reported and left out, so that the tests that need it skip.
"""

import argparse
import csv
import hashlib
import sys
import urllib.parse
import urllib.request
from pathlib import Path

# The second serves files kept in Git LFS.
ADDRESSES = [
    "https://raw.githubusercontent.com/{repository}/{commit}/{path}",
    "https://media.githubusercontent.com/media/{repository}/{commit}/{path}",
]


def download(row: dict[str, str]) -> bytes:
    for address in ADDRESSES:
        url = address.format_map({**row, "path": urllib.parse.quote(row["path"])})
        with urllib.request.urlopen(url, timeout=30) as response:
            data: bytes = response.read()
        if hashlib.sha256(data).hexdigest() == row["sha256"]:
            return data
    raise OSError("its checksum is wrong")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("prefix", nargs="?", default="", help="get only the files that start so")
    arguments = parser.parse_args()
    with Path(__file__).with_name("models.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            path = arguments.folder / row["file"]
            if path.exists() or not row["file"].startswith(arguments.prefix):
                continue
            try:
                data = download(row)
                path.parent.mkdir(parents=True, exist_ok=True)
                partial = path.with_suffix(".partial")
                partial.write_bytes(data)
                partial.rename(path)
            except OSError as error:
                print(f"could not get {row['file']}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
