"""These tests use a finished C++ build, which BRISKNET_CPP_BUILD names. They compile no library."""

import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def cpp_build():
    if not (folder := os.environ.get("BRISKNET_CPP_BUILD")):
        pytest.skip("set BRISKNET_CPP_BUILD to a CMake build with BRISKNET_TESTS")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def run_model(cpp_build):
    """Run cpp/tests/run_model.cpp. Return its lines, or raise ValueError if it refuses the file."""

    def run(*arguments):
        command = [cpp_build / "cpp/tests/run_model", *arguments]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
        if result.returncode == 2:
            raise ValueError(result.stderr)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"
