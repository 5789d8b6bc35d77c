import pytest
from hypothesis import settings

import mmef
from mmef.phantoms import brain_phantom
from support import SHARED, tiny_images, tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model():
    return tiny_model()


@pytest.fixture(scope="session")
def images():
    return tiny_images()


@pytest.fixture(scope="session")
def result(model, images):
    return mmef.segment(model, images, samples=4)


@pytest.fixture(scope="session")
def phantom():
    return brain_phantom(spacing=2)


@pytest.fixture(scope="session")
def real_case():
    folder = SHARED / "real-files" / "BraTS2021_00495"
    if not folder.is_dir():
        pytest.skip("real cases are not part of the repository, and ../shared is absent")
    return {name: folder / f"{name}.nii.gz" for name in ("t1", "t1gd", "t2", "flair", "seg")}
