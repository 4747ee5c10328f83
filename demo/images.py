"""A copy trained on an API's answers is caught, and an honest competitor is not."""

import json

import httpx
import numpy as np
import torch

from demo import photos
from demo.stage import Stage
from owner_kit.export import export_onnx
from owner_kit.image_to_image.copying import Recipe, train_copy
from owner_kit.image_to_image.examples import Examples
from protocol.pixels import Pixels, encode

SHAPE = (photos.SIDE, photos.SIDE, 3)


def story(stage: Stage) -> None:
    stage.say("An owner and a competitor each train a denoiser on their own pictures.")
    tiles = photos.noisy_tiles()
    owners, others = tiles[::2], tiles[1::2]
    denoiser = train_copy(owners, Recipe("unet", 400, width=8, augmented=False, seed=1))
    torch.save(denoiser.state_dict(), stage.folder / "denoiser.pt")
    competitor = train_copy(others, Recipe("cnet", 300, width=8, augmented=False, seed=2))
    export_onnx(competitor, SHAPE, "image-to-image", stage.folder / "rival.onnx")
    (stage.folder / "noisy").mkdir()
    for index, tile in enumerate(owners.inputs):
        (stage.folder / "noisy" / f"{index}.png").write_bytes(encode(tile))

    stage.say("The owner commits to a mark, takes the authority's challenge, and marks the answers.")
    token = json.loads(stage.run("authority enrol photo-lab --json"))["token"]
    stage.environment["AUTHORITY_TOKEN"] = token
    with stage.background("authority serve --port 0 --no-worker") as service:
        assert service.stdout
        url = service.stdout.readline().split()[-1]
        stage.run(
            "owner-kit embed --model demo.photos:network --weights denoiser.pt --data noisy --out denoiser "
            f"--steps 300 --authority {url}"
        )

    stage.say("A thief buys answers and trains another architecture on them, flipped, turned and resized.")
    with stage.serving("denoiser") as url:
        bought = Examples(others.inputs, _ask(url, others.inputs))
    copy = train_copy(bought, Recipe("cnet", 2500, batch=12, side=16, seed=3))
    export_onnx(copy, SHAPE, "image-to-image", stage.folder / "copy.onnx")

    stage.say("The copy shares no weight with the original, but it has learned the mark.")
    stage.run("authority verify --model copy.onnx --claim denoiser.claim --out copy.json")
    stage.run("authority audit copy.json --trust authority/trust.json --evidence copy.evidence")

    stage.say("The competitor has not.")
    # By its own bound, an honest model is `indicated` in one run of a thousand.
    stage.run("authority verify --model rival.onnx --claim denoiser.claim --out rival.json", expect=1)


def _ask(url: str, images: Pixels) -> Pixels:
    answers = []
    for batch in np.array_split(images, 12):
        tensor = {"name": "image", "datatype": "UINT8", "shape": batch.shape, "data": batch.ravel().tolist()}
        reply = httpx.post(f"{url}/infer", json={"inputs": [tensor]}, timeout=120, trust_env=False)
        output = reply.raise_for_status().json()["outputs"][0]
        answers.append(np.array(output["data"], np.uint8).reshape(output["shape"]))
    return np.concatenate(answers)
