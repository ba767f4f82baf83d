import functools
from pathlib import Path

import pytest
from support import exports, native
from support.needs import need_client


@pytest.fixture(scope="session")
def cpp_player(tmp_path_factory):
    """It is built with the sanitizers, and so is its client."""
    need_client()
    flags = native.package_flags("cosimbridge", prefix=native.sdk(strict=True))
    source, folder = Path(__file__).with_name("player.cc"), tmp_path_factory.mktemp("player")
    native.compile_to(folder, source, *native.STRICT.split(), *flags)
    return functools.partial(exports.play_in_cpp, folder / "model")


@pytest.fixture(params=["python", pytest.param("cpp", marks=pytest.mark.long)])
def player(request):
    if request.param == "python":
        return exports.play_in_python
    return request.getfixturevalue("cpp_player")
