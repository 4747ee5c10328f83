"""KServe: protocols v1 and v2, with no metadata, for normalised NCHW."""

import asyncio

import deployed
import numpy as np
from kserve import InferOutput, InferRequest, InferResponse, Model, ModelServer
from kserve.protocol.rest.server import RESTServer


class Classifier(Model):
    def predict(self, payload, headers=None):
        if not isinstance(payload, InferRequest):
            return {
                "predictions": deployed.scores_of_normalised(
                    self.name, np.array(payload["instances"])
                ).tolist()
            }
        scores = deployed.scores_of_normalised(self.name, payload.inputs[0].as_numpy())
        output = InferOutput("scores", list(scores.shape), "FP32", scores)
        return InferResponse(payload.id or "", self.name, [output])


server = ModelServer(http_port=deployed.PORT, enable_grpc=False)
for name in deployed.NAMES:
    model = Classifier(name)
    model.ready = True
    server.register_model(model)

# ModelServer.start() listens on every interface, so its REST half is started here, on loopback.
rest = RESTServer(
    "kserve.model_server:app", server.dataplane, server.model_repository_extension, deployed.PORT
)
rest.config.host = "127.0.0.1"
asyncio.run(rest.start())
