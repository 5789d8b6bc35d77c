"""Running cases on a Dask cluster whose workers see the same files under the same paths."""

import importlib.util
from collections.abc import Generator, Sequence
from pathlib import Path

from mmef.cohort.job import Options, run_case
from mmef.cohort.ledger import RECEIPT, Listed
from mmef.errors import InputError
from mmef.model.file import Model, load_model
from mmef.records import require

CONNECTING_SECONDS = 10


def run_on_cluster(
    model: Model, cases: Sequence[Listed], output: Path, options: Options, scheduler: str
) -> Generator[tuple[Listed, str], None, None]:
    """Each with its error, if any, as they finish. A lost worker's cases go to another."""
    require(
        importlib.util.find_spec("distributed"),
        "A scheduler needs Dask. Install it with: pip install distributed",
    )
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Give an address such as tcp://HOST:8786."
        ) from error
    with client:
        # A task, unlike scattered data, is made again if every worker that held it is lost.
        shared = client.submit(load_model, model, pure=False)
        tasks = {
            client.submit(run_case, shared, case, output, options, pure=False): case
            for case in cases
        }
        for task in distributed.as_completed(tasks, loop=client.loop):
            case = tasks[task]
            try:
                failure = task.result()
            except distributed.KilledWorker:
                failure = "Every worker that tried it died. Give them more memory."
            if not failure and not _arrived(output / case.folder):
                failure = "Its result is not here. Workers must share this folder."
            yield case, failure


def _arrived(folder: Path) -> bool:
    """Listed rather than looked up, as a network file system remembers that a name was absent."""
    return any(path.name == RECEIPT for path in folder.glob("*"))
