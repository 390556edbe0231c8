"""`Fit.save`."""

import os

from oddsmith.core.model import FittedModel
from oddsmith.errors import ModelFileError
from oddsmith.execution.threads import computing
from oddsmith.results.files import protect_data, protect_inputs
from oddsmith.storage import model_file


@computing()
def save(fit: FittedModel, path: str | os.PathLike[str]) -> None:
    """Write the model, without its data, as JSON that `om.load` opens."""
    source = fit.data and fit.data[0].source
    protect_inputs(path, *getattr(source, "paths", ()), error=ModelFileError)
    protect_data(path, b'{"format": "oddsmith', ModelFileError)
    model_file.write(path, fit.record, **fit._statistics())
