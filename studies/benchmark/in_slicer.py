"""Timing the Slicer module on the test host, with a warm worker."""

import tempfile
from pathlib import Path

from studies.benchmark.engine import MODEL, Paths
from studies.benchmark.references import median_seconds


def slicer_module(paths: Paths, repeats: int, through_panel: bool) -> dict[str, float]:
    from host.application import Host  # Only this process may load Qt and Slicer.

    with tempfile.TemporaryDirectory() as home:
        host = Host(Path(home))
        widget = host.open_module()
        panel = widget.panel
        nodes = {name: host.load_volume(path, name) for name, path in paths.items()}
        for name, node in nodes.items():
            panel.inputs.selectors[name].setCurrentNode(node)

        def press_apply() -> None:
            panel.apply_button.click()
            host.wait_until(lambda: panel.apply_button.visible)

        from MMEFSegmentation import MMEFSegmentationLogic

        def call_logic() -> None:
            MMEFSegmentationLogic().segment(MODEL, nodes)

        seconds = median_seconds(press_apply if through_panel else call_logic, repeats)
        widget.cleanup()
    return {"seconds": seconds}
