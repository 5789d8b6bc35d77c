"""Multimodal tumour segmentation with evidential fusion and Monte Carlo dropout.

Research software, not a medical device. Importing it does not load torch.
"""

from mmef import evidence
from mmef.cohort.batch import batch
from mmef.cohort.export import export_reviewed
from mmef.cohort.folder import Cohort
from mmef.errors import InputError
from mmef.inference.segment import segment
from mmef.model.file import Model, load_model, shipped_models
from mmef.result.folder import load_result
from mmef.result.result import Result
from mmef.review.contours import volume_ranges
from mmef.review.findings import find_findings
from mmef.version import VERSION
from mmef.volumes.grid import Grid
from mmef.volumes.read import read_volume

__version__ = VERSION
__all__ = [
    "Cohort",
    "Grid",
    "InputError",
    "Model",
    "Result",
    "batch",
    "evidence",
    "export_reviewed",
    "find_findings",
    "load_model",
    "load_result",
    "read_volume",
    "segment",
    "shipped_models",
    "volume_ranges",
]
