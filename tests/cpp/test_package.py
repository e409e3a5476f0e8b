"""A project outside the source tree finds the installed package, and predicts as Python does."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

import zoo

ROOT = Path(__file__).parents[2]


def run(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_example_finds_the_package_and_predicts(cpp_build, tmp_path, path):
    run("cmake", "--install", cpp_build, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    for file in prefix.rglob("*.cmake"):
        assert str(ROOT) not in file.read_text("utf-8")

    source = shutil.copytree(ROOT / "cpp/examples/predict", tmp_path / "predict")
    cache = (cpp_build / "CMakeCache.txt").read_text("utf-8")
    # The same tools and OpenSSL, and the same sanitizers if the library has them.
    kept = r"^(?:CMAKE_(?:CXX_FLAGS|CXX_COMPILER|MAKE_PROGRAM)|OPENSSL_\w+):.*"
    options = [f"-D{line}" for line in re.findall(kept, cache, re.M)]
    options += ["-G", *re.findall(r"^CMAKE_GENERATOR:INTERNAL=(.*)", cache, re.M)]
    run("cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", source / "build")

    for name in ("table", "image"):
        net, X, _ = zoo.trained(name)
        net.save(path)
        text = "\n".join(" ".join(map(str, row.ravel())) for row in X)
        lines = run(source / "build/predict", path, text=text).splitlines()
        np.testing.assert_allclose(np.loadtxt(lines), net.predict(X), rtol=1e-4, atol=1e-6)
