import functools
from pathlib import Path

import pytest
from support import exports, native
from support.needs import need_client


def build_player(folder, *, strict):
    need_client()
    flags = native.package_flags("cosimbridge", prefix=native.sdk(strict=strict))
    checks = native.STRICT if strict else native.WARNINGS
    native.compile_to(folder, Path(__file__).with_name("player.cc"), *checks.split(), *flags)
    return functools.partial(exports.play_in_cpp, folder / "model")


@pytest.fixture(scope="session")
def cpp_player(tmp_path_factory):
    """It is built with the sanitizers, and so is its client."""
    return build_player(tmp_path_factory.mktemp("player"), strict=True)


@pytest.fixture(scope="session")
def fast_player(tmp_path_factory):
    """With the client as users build it."""
    return build_player(tmp_path_factory.mktemp("player"), strict=False)


@pytest.fixture(params=["python", pytest.param("cpp", marks=pytest.mark.long)])
def player(request):
    if request.param == "python":
        return exports.play_in_python
    return request.getfixturevalue("cpp_player")
