"""Gives a model that was written for ns3-gym our C++ layer in place of ns3-gym's module."""

import shutil
from pathlib import Path

from cosimbridge.errors import UsageError
from cosimbridge.files import replacing_in

_LAYER = Path("share", "cosimbridge", "opengym")
_OURS = b"`cosim sdk --opengym` writes"


def include_flag(prefix: Path) -> str:
    return f"-I{prefix / _LAYER}"


def module_folder(tree: Path) -> Path:
    """Where the module goes in an ns-3 tree. Raises UsageError if it cannot go there."""
    if not ((tree / "ns3").is_file() and (tree / "src" / "core").is_dir()):
        if (tree / "waf").is_file():
            raise UsageError(f"{tree} is built with waf; the layer needs ns-3.36 or later")
        raise UsageError(f"{tree} is no ns-3 tree; name the folder that holds the script ns3")
    folder = tree / "contrib" / "opengym"
    headers = (f"{home}/*/model/opengym_interface.h" for home in ("src", "contrib"))
    taken = {path.parent.parent for pattern in headers for path in tree.glob(pattern)}
    for other in sorted(taken | ({folder} if any(folder.glob("*")) else set())):
        rules = other / "CMakeLists.txt"
        if other != folder or not (rules.is_file() and _OURS in rules.read_bytes()):
            raise UsageError(
                f"{other} is in the way; move it out of the tree, and any program of your own "
                "that it holds to scratch/"
            )
    return folder


def write_module(prefix: Path, folder: Path) -> None:
    """With a copy of the client, so that the tree builds whatever happens to the cache."""
    with replacing_in(folder) as draft:
        shutil.copytree(prefix / _LAYER / "ns3", draft / "model", copy_function=shutil.copyfile)
        shutil.copyfile(prefix / _LAYER / "opengym.cc", draft / "model" / "opengym.cc")
        # ns-3 writes this header itself, from the others.
        (draft / "model" / "opengym-module.h").unlink()
        shutil.copyfile(prefix / _LAYER / "module.cmake", draft / "CMakeLists.txt")
        (draft / "lib").mkdir()
        shutil.copy(prefix / "lib" / "libcosimbridge.so", draft / "lib")
