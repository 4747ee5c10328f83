"""Verification against a client that posts the same images one at a time as JSON.

Both talk to the app of `owner-kit serve`, in a process of its own. Verification is timed from the queries
and a bare URL to the verdict, probing included. The plain client is told the model's path and tensor,
keeps its connection open, and sends each control and trigger once.
"""

import asyncio
import multiprocessing
import socket
import statistics
import time
from contextlib import contextmanager

import click
import httpx
import numpy as np
import uvicorn

from owner_kit.onnx_model import OnnxModel
from owner_kit.server import create_app
from protocol.schemes import open_marks
from tests.support.classifiers import make_claim, marked_model
from tests.support.endpoints import verdict_on

CONTROLS = 200


def serve(model, delay, listener):
    app = create_app(OnnxModel(model))

    async def delayed(scope, receive, send):
        await asyncio.sleep(delay)
        await app(scope, receive, send)

    config = uvicorn.Config(delayed, log_level="error", lifespan="off", timeout_keep_alive=600)
    uvicorn.Server(config).run([listener])


@contextmanager
def served(model, delay):
    # Naming the protocol makes asyncio turn Nagle's algorithm off, which would add 40 ms to each request.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        process = multiprocessing.get_context("spawn").Process(target=serve, args=(model, delay, listener))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def one_at_a_time(client, url, images):
    labels = []
    for image in images:
        tensor = {
            "name": "image",
            "datatype": "UINT8",
            "shape": [1, *image.shape],
            "data": image.ravel().tolist(),
        }
        answer = client.post(f"{url}/v2/models/marked/infer", json={"inputs": [tensor]}).json()
        labels.append(np.argmax(answer["outputs"][0]["data"]))
    return labels


def timed(function, *arguments, **settings):
    began = time.perf_counter()
    result = function(*arguments, **settings)
    return time.perf_counter() - began, result


@click.command()
@click.option("--runs", default=3, show_default=True)
def main(runs):
    print("| Size | Delay | One at a time | Verification | Median ratio | Worst ratio |\n" + "|---" * 6 + "|")
    for side in (32, 224):
        claim = make_claim(shape=(side, side, 3), controls=CONTROLS)
        marks = open_marks(claim)
        images = [*claim.controls, *marks["chain"].queries]
        for delay in (0, 0.05):
            with (
                served(marked_model(claim), delay) as url,
                httpx.Client(timeout=120, trust_env=False) as client,
            ):
                one_at_a_time(client, url, images[:5])
                verdict_on(claim, url, marks=marks)
                pairs = []
                for _ in range(runs):
                    plain, labels = timed(one_at_a_time, client, url, images)
                    ours, result = timed(verdict_on, claim, url, marks=marks)
                    assert result.matches == sum(labels[CONTROLS:] == marks["chain"].labels) == result.length
                    pairs.append((plain, ours, plain / ours))
            plain, ours, ratio = (statistics.median(column) for column in zip(*pairs, strict=True))
            worst = min(pair[2] for pair in pairs)
            cells = (f"{side}×{side}", f"{delay * 1000:g} ms", f"{plain:.2f} s", f"{ours:.3f} s")
            print(f"| {' | '.join(cells)} | {ratio:.1f} | {worst:.1f} |", flush=True)


if __name__ == "__main__":
    main()
