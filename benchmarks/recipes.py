"""Does probing find the right recipe on a really marked network? `python -m benchmarks.recipes OUT`

The model that `owner-kit embed` wrote to OUT is served behind every scale and channel order that probing
knows, and gives logits, probabilities or labels alone. Each is verified from its URL and nothing else.
"""

import itertools
from pathlib import Path

import click
import numpy as np
import onnx
import onnxruntime

from authority.endpoints.inputs import SCALES
from protocol.claim import Claim
from tests.support.endpoints import FORMS, as_given, oip, serving, verdict_on


def unclipped(path):
    """The model with a float input, so that a wrong scale reaches the network as it would in the wild."""
    model = onnx.load(path)
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    del model.graph.value_info[:]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda levels: session.run(None, {"image": levels.astype(np.float32)})[0]


def deployment(model, scale, order, form):
    def answer(nchw):
        values = nchw.transpose(0, 2, 3, 1)[..., :: -1 if order == "BGR" else 1]
        return as_given(model((values * scale.std + scale.mean) * scale.divide), form)

    return answer


@click.command()
@click.argument("out", type=click.Path(exists=True, path_type=Path))
def main(out):
    claim = Claim.from_bytes(Path(f"{out}.claim").read_bytes())
    model, (height, width, channels) = unclipped(out / "model.onnx"), claim.terms.shape
    cases = list(itertools.product(SCALES[channels], ("RGB", "BGR") if channels == 3 else ("RGB",)))
    print(
        "| Answers | Verified | Exact recipe | Fewest matches | Most probing queries |\n|---|---|---|---|---|"
    )
    for form in FORMS:
        results, exact = [], 0
        for scale, order in cases:
            app = oip(deployment(model, scale, order, form), "FP32", (-1, channels, height, width))
            with serving(app) as server:
                results.append(result := verdict_on(claim, server.url))
            sent = (scale.reversed() if order == "BGR" else scale).model_dump(mode="json")
            exact += (result.suspect.recipe["scale"], result.suspect.recipe["order"]) == (sent, order)
        verified = sum(result.verdict == "verified" for result in results)
        matches = f"{min(result.matches for result in results)} of {results[0].length}"
        queries = max(result.suspect.probing_queries for result in results)
        print(f"| {form} | {verified} of {len(cases)} | {exact} | {matches} | {queries} |", flush=True)


if __name__ == "__main__":
    main()
