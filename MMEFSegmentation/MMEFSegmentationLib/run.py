"""One run, from volume nodes through the worker to result nodes. Panel and console both use it."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import slicer

from mmef.inference.segment import check_sampling
from mmef.model.file import ModelSource, load_model
from mmef.progress import Progress, silent
from mmef.result.result import Result
from mmef.worker.client import Job
from MMEFSegmentationLib.result_nodes import RESULT_SHOWN_EVENT, ResultNodes
from MMEFSegmentationLib.segments import add_segmentation
from MMEFSegmentationLib.volumes import Node, image_of
from MMEFSegmentationLib.workers import keep_warm, take_worker


class Outcome(NamedTuple):
    result: Result
    nodes: ResultNodes


class SceneRun:
    def __init__(
        self,
        model: ModelSource,
        volumes: Mapping[str, Node | None],
        *,
        samples: int = 20,
        seed: int = 0,
        device: str = "auto",
        progress: Progress = silent,
        preview: bool = False,
    ) -> None:
        model = load_model(model)
        check_sampling(model, samples, seed)
        nodes = model.card.by_modality(volumes)
        images = {name: image_of(node, name) for name, node in nodes.items()}
        self._source = next(iter(nodes.values()))
        self._preview: Node | None = None
        self._worker = take_worker()
        self._job = Job(
            self._worker,
            model,
            images,
            samples=samples,
            seed=seed,
            device=device,
            progress=progress,
            preview=self._show_preview if preview else None,
        )

    def poll(self) -> Outcome | None:
        """The outcome, once there is one. It never waits. After an error the run is over."""
        try:
            result = self._job.poll()
        except BaseException:
            self.close()
            raise
        if result is None:
            return None
        self.close()
        present = slicer.mrmlScene.IsNodePresent(self._source)
        nodes = ResultNodes.add(result, self._source if present else None)
        nodes.show()
        slicer.mrmlScene.InvokeEvent(RESULT_SHOWN_EVENT)
        return Outcome(result, nodes)

    def wait(self) -> Outcome:
        try:
            while not (outcome := self.poll()):
                time.sleep(0.01)
        except KeyboardInterrupt:
            self.close()
            raise
        return outcome

    def close(self) -> None:
        """Cancels the run if it is not over."""
        self._job.close()
        if self._worker.alive:
            keep_warm(self._worker)
        if self._preview and slicer.mrmlScene.IsNodePresent(self._preview):
            slicer.mrmlScene.RemoveNode(self._preview)

    def _show_preview(self, result: Result) -> None:
        """In a node of its own that Segment Editor does not offer, as it is about to go."""
        if not self._preview:
            self._preview = add_segmentation(result, "MMEF preview")
            self._preview.SetHideFromEditors(True)
            self._preview.SetSaveWithScene(False)
