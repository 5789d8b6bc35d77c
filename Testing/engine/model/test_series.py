import pytest

from mmef.model.series import match_series
from mmef.training.recipe import load_recipe


@pytest.mark.parametrize(
    ("recipe", "names", "expected"),
    [
        (
            "brain-glioma",
            ["x_flair", "x_seg", "x_t1", "x_t1ce", "x_t2"],
            {"flair": 0, "t1": 2, "t1gd": 3, "t2": 4},
        ),
        (
            "brain-glioma",
            ["5: AX T2 FLAIR", "7: T1 MPRAGE POST", "3: T2 TSE"],
            {"flair": 0, "t1gd": 1, "t2": 2},
        ),
        ("brain-glioma", ["AX T1 +C", "AX T1", "SAG T1", "post-op T2"], {"t1gd": 0, "t2": 3}),
        ("sarcoma-petct", ["2: CT 3.75", "PET WB_SUVbw", "rectum"], {"ct": 0, "pet": 1}),
        ("sarcoma-petct", ["PET CT fused", "PET-CT"], {}),
    ],
)
def test_series_names(recipe, names, expected):
    assert match_series(load_recipe(recipe).model, names) == expected
