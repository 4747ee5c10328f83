"""MLServer: JSON tensors only, BGR from 0 to 1."""

import asyncio
import os

import deployed
from mlserver import MLModel, MLServer, ModelSettings, Settings
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Model(MLModel):
    async def predict(self, payload):
        tensor = NumpyCodec.decode_input(payload.inputs[0])
        if self.name == "enlarge":
            result = deployed.enlarged(tensor)
        else:
            result = deployed.scores(self.name, tensor[..., ::-1] * 255)
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("result", result)])


async def main():
    ports = {"http_port": deployed.PORT, "grpc_port": int(os.environ["SPARE_PORT"])}
    server = MLServer(Settings(host="127.0.0.1", metrics_endpoint=None, parallel_workers=0, **ports))
    inputs = [{"name": "pixels", "datatype": "FP32", "shape": [-1, 32, 32, 3]}]
    names = (*deployed.NAMES, "enlarge")
    await server.start([ModelSettings(name=name, implementation=Model, inputs=inputs) for name in names])


if __name__ == "__main__":
    asyncio.run(main())
