"""Generates the Python code of the schemas in proto/, or with --check compares it.

It takes protoc 3.21, because that version's output loads on every protobuf from 3.20 on.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> int:
    protoc = os.environ.get("PROTOC", "protoc")
    version = subprocess.run([protoc, "--version"], capture_output=True, text=True).stdout
    if " 3.21." not in version:
        sys.exit(f"protoc 3.21 is needed, not {version.strip()!r}; set PROTOC to its path")
    schemas = sorted(str(p.relative_to(ROOT)) for p in (ROOT / "proto").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as out:
        command = [protoc, "-Iproto", f"--python_out={out}", f"--pyi_out={out}", *schemas]
        subprocess.run(command, cwd=ROOT, check=True)
        fresh = {p.relative_to(out): p.read_bytes() for p in Path(out).rglob("*_pb2.py*")}
    if "--check" not in sys.argv:
        for path, code in fresh.items():
            (ROOT / path).write_bytes(code)
        return 0
    kept = {p.relative_to(ROOT): p.read_bytes() for p in ROOT.glob("cosimbridge/wire/*_pb2.py*")}
    stale = sorted(str(p) for p in fresh.keys() | kept.keys() if fresh.get(p) != kept.get(p))
    if stale:
        print(f"out of date with proto/: {', '.join(stale)}; run `make proto`", file=sys.stderr)
    return 1 if stale else 0


if __name__ == "__main__":
    sys.exit(main())
