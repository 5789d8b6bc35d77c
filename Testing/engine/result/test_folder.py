import json

import numpy as np
import pytest
import SimpleITK as sitk

import mmef
from mmef import InputError
from mmef.volumes.grid import Grid
from support import voxels


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_result_reopens_whole(result, tmp_path):
    altered = result.fuse(["b", "c"], trust={"c": 0.4})
    altered.save(tmp_path / "new" / "folder")
    loaded = mmef.load_result(tmp_path / "new" / "folder")
    assert (loaded.card, loaded.run, loaded.fusion) == (result.card, result.run, altered.fusion)
    np.testing.assert_array_equal(voxels(loaded.segmentation), voxels(altered.segmentation))
    for name, expected in result.maps.items():
        np.testing.assert_array_equal(voxels(loaded.fuse().maps[name]), voxels(expected))


def test_the_files_hold_the_result(result, tmp_path):
    files = result.save(tmp_path, probabilities=True, masses=True)
    assert set(files) == set(tmp_path.iterdir())
    expected = {"segmentation": result.segmentation, **result.maps}
    expected |= {"probability_5": result.probability("core"), "masses_b": result.masses["b"]}
    for name, image in expected.items():
        written = sitk.ReadImage(tmp_path / f"{name}.nii.gz")
        assert Grid.of(written) == result.grid
        np.testing.assert_array_equal(voxels(written), voxels(image))


def test_saving_again_leaves_no_stale_map_and_keeps_other_files(result, tmp_path):
    result.save(tmp_path, probabilities=True)
    (tmp_path / "notes.txt").write_text("mine")
    files = result.fuse(["a"]).save(tmp_path)
    assert set(tmp_path.iterdir()) == {*files, tmp_path / "notes.txt"}
    assert tmp_path / "epistemic.nii.gz" not in files


@pytest.mark.parametrize("name", ["segmentation.nii.gz", "result.json"])
@pytest.mark.parametrize("after_a_result", [False, True])
def test_someone_s_work_is_never_overwritten(result, tmp_path, name, after_a_result):
    if after_a_result:
        result.save(tmp_path)
    (tmp_path / name).write_text("hours of editing")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} .*would be lost"):
        result.save(tmp_path)
    assert contents(tmp_path) == before


def test_a_failed_write_leaves_things_as_they_were(result, tmp_path, monkeypatch):
    def disk_full(*arguments, **keywords):
        raise OSError("No space left on device")

    result.save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(np, "savez", disk_full)
    for folder in (tmp_path, tmp_path / "new"):
        with pytest.raises(OSError, match="No space"):
            result.fuse(["a"]).save(folder)
    assert contents(tmp_path) == before


def test_unusable_folders_are_named(result, tmp_path):
    with pytest.raises(InputError, match=r"has no result\.json"):
        mmef.load_result(tmp_path)
    result.save(tmp_path)
    (tmp_path / "evidence.npz").write_bytes(b"")
    with pytest.raises(InputError, match="missing or damaged"):
        mmef.load_result(tmp_path)
    (tmp_path / "result.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format version 99"):
        mmef.load_result(tmp_path)
