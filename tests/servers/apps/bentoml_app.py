"""BentoML: an upload under a field name that only its schema tells."""

import sys

import bentoml
import deployed
import numpy as np
from PIL import Image


@bentoml.service(metrics={"enabled": False})
class Service:
    @bentoml.api
    def marked(self, photograph: Image.Image) -> dict:
        return deployed.probabilities_of_upload("marked", photograph)

    @bentoml.api
    def independent(self, photograph: Image.Image) -> dict:
        return deployed.probabilities_of_upload("independent", photograph)

    @bentoml.api
    def tensor(self, batch: np.ndarray) -> np.ndarray:
        return deployed.scores_of_normalised("marked", batch)

    @bentoml.api
    def enlarge(self, photograph: Image.Image) -> Image.Image:
        return Image.fromarray(deployed.enlarged(np.asarray(photograph)))


if __name__ == "__main__":
    from bentoml_cli.cli import cli

    address = ["--host", "127.0.0.1", "--port", str(deployed.PORT)]
    cli(["serve", "bentoml_app:Service", "--working-dir", sys.path[0], *address])
