"""Cases to segment: they need no labels, and a bad one does not stop the others."""

import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmef import InputError
from mmef.cases import list_cases
from mmef.training.recipe import load_recipe

BRAIN = load_recipe("brain-glioma").model


def listed(source, root):
    return {
        case.name: case.problem
        or {name: file.path.relative_to(root).as_posix() for name, file in case.images.items()}
        for case in list_cases(source, BRAIN)
    }


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("pattern", ["{}/{}.nii.gz", "{0}/{0}-{1}.nrrd", "{}_{}.nii"])
def test_folders(tmp_path, pattern):
    files = {c: {"t1gd": pattern.format(c, "T1ce"), "t2": pattern.format(c, "t2")} for c in "xy"}
    touch(tmp_path, *(name for own in files.values() for name in own.values()))
    assert listed(tmp_path, tmp_path) == files


def test_nnunet_s_unlabelled_images(tmp_path):
    touch(tmp_path, "imagesTs/x_0000.nii.gz", "imagesTs/x_0001.nii.gz")
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {0: "FLAIR", 1: "T1"}}))
    expected = {"x": {"t1": "imagesTs/x_0001.nii.gz", "flair": "imagesTs/x_0000.nii.gz"}}
    assert listed(tmp_path, tmp_path) == listed(tmp_path / "imagesTs", tmp_path) == expected


def test_bad_folders_carry_their_problem(tmp_path):
    touch(tmp_path, "good/t1.nii", "odd/scan.nii", "twice/t1.nii", "twice/t1.nrrd")
    found = listed(tmp_path, tmp_path)
    assert found["good"] == {"t1": "good/t1.nii"}
    assert "Rename the images" in found["odd"]
    assert "several t1 volumes" in found["twice"]


def test_bad_rows_carry_their_problem(tmp_path):
    table = tmp_path / "t.csv"
    table.write_text("case,t1,input_roi\na,a.nii,0 0 0 9 9 9\nb,,\nc,c.nii,9\nd,1.nii,\nd,2.nii,\n")
    found = listed(table, tmp_path)
    assert list_cases(table, BRAIN)[0].roi.spacing == (9, 9, 9)
    assert "Line 3 " in found["b"]
    assert "six numbers" in found["c"]
    assert "2 cases called 'd'" in found["d"]
    table.write_text("case,t1,flare\na,a.nii,b.nii\n")
    with pytest.raises(InputError, match="'flare'"):
        list_cases(table, BRAIN)


WORDS = st.text("aZé ñ,;'\"=1-", min_size=1, max_size=6).map(lambda text: f"x{text}y")


@settings(max_examples=150)
@given(
    names=st.lists(WORDS, min_size=1, max_size=4, unique=True),
    columns=st.permutations(["case", "t1", "flair", "remark"]),
    spelling=st.sampled_from([str.upper, str.title, " {} ".format]),
    dialect=st.fixed_dictionaries(
        {
            "delimiter": st.sampled_from(",;\t|"),
            "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
    ),
    above=st.lists(st.sampled_from([[], ["", ""], ["T1"], ["My cases", ""]]), max_size=2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_means_the_same_however_it_was_saved(
    tmp_path_factory, names, columns, spelling, dialect, above, encoding
):
    folder, text = tmp_path_factory.getbasetemp(), io.StringIO()
    expected = {name: {"t1": f"{name}/1.nii", "flair": f"{name}/2.nii"} for name in names}
    rows = [[({"case": n} | expected[n]).get(each, "ok") for each in columns] for n in names]
    csv.writer(text, **dialect).writerows([*above, map(spelling, columns), [], *rows, [""] * 4])
    (folder / "saved.csv").write_bytes(text.getvalue().encode(encoding))
    assert listed(folder / "saved.csv", folder) == expected


PIECES = ["case", "t1", "dicom", "input_roi", "a.nii", "~nobody-at-all", "nan ", *',;\n"\0/.é']


@settings(max_examples=300)
@given(
    st.binary(max_size=30) | st.lists(st.sampled_from(PIECES)).map(lambda s: "".join(s).encode())
)
def test_any_file_gives_cases_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    for start in (b"", b"t1\n", b"case,t1,input_roi\n"):
        path.write_bytes(start + content)
        try:
            cases = list_cases(path, BRAIN)
        except InputError as error:
            assert str(path) in str(error)
        else:
            assert all(
                case.problem or (case.name and (case.images or case.study)) for case in cases
            )
