"""Slicer's CMake macros are in no package, so the project is configured against recording ones."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

MODULE = ROOT / "MMEFSegmentation"
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  file(WRITE ${CMAKE_BINARY_DIR}/${MY_NAME}.txt "${MY_SCRIPTS};${MY_RESOURCES}")
endfunction()
"""
SELF_TEST = """
import pathlib, sys
from host.application import Host
Host(pathlib.Path(sys.argv[1])).open_module()
import MMEFSegmentation, mmef
MMEFSegmentation.MMEFSegmentationTest().runTest()
print(mmef.__file__, "torch" in sys.modules)
"""


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cmake")
    (folder / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (folder / "empty.cmake").touch()
    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}")
    subprocess.run([cmake, "-S", ROOT, "-B", folder, f"-DSlicer_DIR={folder}"], check=True)
    return (folder / "MMEFSegmentation.txt").read_text().split(";")


def test_cmake_lists_the_whole_tree(listed):
    shipped = {".py", ".toml", ".png", ".safetensors"}
    files = (path for path in MODULE.rglob("*") if path.suffix in shipped)
    assert sorted(listed) == sorted(path.relative_to(MODULE).as_posix() for path in files)


def test_the_installed_files_pass_the_self_test_without_loading_torch(listed, tmp_path):
    installed = tmp_path / "qt-scripted-modules"
    for name in listed:
        (installed / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(MODULE / name, installed / name)
    environment = os.environ | {"PYTHONPATH": f"{installed}{os.pathsep}{ROOT / 'Testing'}"}
    command = [sys.executable, "-c", SELF_TEST, tmp_path]
    output = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)
    assert output.split()[-2:] == [str(installed / "mmef" / "__init__.py"), "False"]
