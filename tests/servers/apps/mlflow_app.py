"""MLflow: one model a server, with a tensor signature that it enforces but does not publish."""

import os
import sys
from pathlib import Path

import deployed
import mlflow
import numpy as np
from mlflow.types import Schema, TensorSpec


class Classifier(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return deployed.scores_of_normalised(os.environ["MODEL"], model_input)


if __name__ == "__main__":
    signature = mlflow.models.ModelSignature(Schema([TensorSpec(np.dtype("float32"), (-1, 3, 32, 32))]))
    mlflow.pyfunc.save_model("model", python_model=__file__, signature=signature, pip_requirements=[])
    command = Path(sys.executable).with_name("mlflow")
    address = ["--host", "127.0.0.1", "--port", str(deployed.PORT)]
    os.execv(
        command, [command, "models", "serve", "--model-uri", "model", "--env-manager", "local", *address]
    )
else:
    mlflow.models.set_model(Classifier())
