import pytest

from host.application import Host


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("slicer"))
    widget = host.open_module()
    yield host, widget
    widget.cleanup()


@pytest.fixture
def host(application):
    host = application[0]
    yield host
    host.close_scene()
    assert not host.slot_errors


@pytest.fixture
def panel(application, host):
    panel = application[1].panel
    panel.inputs.model_choice.currentIndex = 0
    panel.samples.value = 20
    panel.interpreter.text = ""
    return panel


@pytest.fixture
def segment(host):
    from MMEFSegmentation import MMEFSegmentationLogic

    return MMEFSegmentationLogic().segment


@pytest.fixture
def add_volumes(host):
    from MMEFSegmentationLib.volumes import add_volume

    return lambda images: {name: add_volume(image, name) for name, image in images.items()}
