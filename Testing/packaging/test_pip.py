import os
import shutil
import subprocess
import sys

import pytest

import mmef
from support import ROOT


def run(*command, **settings):
    return subprocess.check_output(command, text=True, **settings)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_outside_the_checkout(tmp_path, phantom, source):
    project, target = tmp_path / "project", tmp_path / "site"
    leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "MMEFSegmentation", project / "MMEFSegmentation", ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", cwd=project)
        [requirement] = project.glob("dist/*.whl")
    else:
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
        for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
            run("git", *arguments, cwd=project)
        requirement = f"git+{project.as_uri()}"
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--target", target)
    run(sys.executable, "-m", "pip", "install", *options, requirement)
    shutil.rmtree(project)

    elsewhere = {"env": os.environ | {"PYTHONPATH": str(target)}, "cwd": tmp_path}
    assert str(target) in run(
        sys.executable, "-c", "import mmef; print(mmef.__file__)", **elsewhere
    )
    assert "lymphoma-petct" in run(target / "bin/mmef", "models", **elsewhere)
    arguments = ("--model=brain-glioma", f"--input=flair={phantom.save(tmp_path)['flair']}")
    run(target / "bin/mmef", "segment", *arguments, "--samples=2", "--output=out", **elsewhere)
    assert sum(mmef.load_result(tmp_path / "out").volumes_ml.values()) > 10
