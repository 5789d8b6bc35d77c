"""The whole panel, and its two states: idle and running."""

import qt
import slicer
from slicer.i18n import tr as _

from mmef.errors import InputError
from mmef.inference.segment import MAX_SAMPLES
from mmef.worker.client import WorkerError
from MMEFSegmentationLib import workers
from MMEFSegmentationLib.panel.evidence import EvidenceSection
from MMEFSegmentationLib.panel.inputs import InputsSection
from MMEFSegmentationLib.panel.parts import Widget, add_section, paragraph
from MMEFSegmentationLib.result_nodes import RESULT_SHOWN_EVENT, ResultNodes
from MMEFSegmentationLib.run import Outcome, SceneRun
from MMEFSegmentationLib.segments import jump_to_tumour

POLL_MILLISECONDS = 30
_EXPECTED_ERRORS = (InputError, WorkerError, OSError)


class Panel:
    def __init__(self, layout: Widget) -> None:
        self._run: SceneRun | None = None
        self.inputs = InputsSection(layout, self._report)
        self._add_advanced(layout)
        self.apply_button = qt.QPushButton(_("Apply"))
        self.cancel_button = qt.QPushButton(_("Cancel"))
        self.progress_bar = qt.QProgressBar()
        self.status = paragraph()
        for widget in (self.apply_button, self.cancel_button, self.progress_bar, self.status):
            layout.addWidget(widget)
        self.evidence = EvidenceSection(layout)
        layout.addWidget(paragraph(_("Research software, not a medical device.")))
        layout.addStretch(1)

        self._timer = qt.QTimer()
        self._timer.interval = POLL_MILLISECONDS
        self._timer.connect("timeout()", self._poll)
        self.apply_button.connect("clicked()", self._apply)
        self.cancel_button.connect("clicked()", self._cancel)
        scene = slicer.mrmlScene
        self._observers = [
            scene.AddObserver(scene.StartCloseEvent, self._cancel),
            scene.AddObserver(RESULT_SHOWN_EVENT, self._show_latest),
            scene.AddObserver(scene.EndCloseEvent, self._show_latest),
            scene.AddObserver(scene.EndImportEvent, self._show_latest),
            scene.AddObserver(scene.NodeRemovedEvent, self._show_latest),
        ]
        self._set_run(None)
        self._show_latest()

    def close(self) -> None:
        self._cancel()
        workers.stop_idle_worker()
        for observer in self._observers:
            slicer.mrmlScene.RemoveObserver(observer)

    def _add_advanced(self, layout: Widget) -> None:
        self.advanced, form = add_section(layout, _("Advanced"))
        self.advanced.collapsed = True
        self.samples = qt.QSpinBox()
        self.samples.setRange(2, MAX_SAMPLES)
        self.samples.value = 20
        form.addRow(_("Dropout samples:"), self.samples)
        self.interpreter = qt.QLineEdit(workers.chosen_interpreter())
        self.interpreter.placeholderText = _("Slicer's own")
        self.interpreter.toolTip = _("The path of a Python 3.11 or later that has torch.")
        self.interpreter.connect("textChanged(QString)", workers.choose_interpreter)
        form.addRow(_("Python for the networks:"), self.interpreter)

    def _apply(self) -> None:
        model = self.inputs.model
        try:
            run = SceneRun(
                model,
                self.inputs.volumes,
                samples=self.samples.value if model.card.architecture.dropout else 0,
                progress=self._show_progress,
                preview=True,
            )
        except _EXPECTED_ERRORS as error:
            self._report(str(error))
            return
        self._set_run(run)
        self._show_progress(_("Starting"), 0)

    def _poll(self) -> None:
        try:
            outcome = self._run.poll() if self._run else None
        except Exception as error:
            self._set_run(None)
            self._report(str(error))
            if not isinstance(error, _EXPECTED_ERRORS):
                raise
            return
        if outcome:
            self._set_run(None)
            self._finish(outcome)

    def _finish(self, outcome: Outcome) -> None:
        result = outcome.result
        jump_to_tumour(result)
        lines = [f"{name}: {volume:.1f} mL" for name, volume in result.volumes_ml.items()]
        ran = _("Ran on {device}: {reason}.")
        lines.append(ran.format(device=result.run.device.upper(), reason=result.run.device_reason))
        self._report("\n".join(lines))

    def _cancel(self, *_event: object) -> None:
        self._report(_("Cancelled.") if self._run else "")
        if self._run:
            self._run.close()
            self._set_run(None)

    def _set_run(self, run: SceneRun | None) -> None:
        self._run, running = run, run is not None
        self.inputs.box.enabled = self.advanced.enabled = self.apply_button.visible = not running
        self.cancel_button.visible = self.progress_bar.visible = running
        if running:
            self._timer.start()
        else:
            self._timer.stop()

    def _show_progress(self, stage: str, fraction: float) -> None:
        self.progress_bar.value = round(100 * fraction)
        self._report(f"{stage}…")

    def _show_latest(self, *_event: object) -> None:
        results = ResultNodes.in_scene()
        self.evidence.show(results[-1] if results else None)

    def _report(self, message: str) -> None:
        self.status.text = message
