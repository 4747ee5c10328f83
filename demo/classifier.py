"""An owner is verified; an independent model, a forger and a doctored report are not."""

import base64
import json

import torch
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from demo import digits
from demo.stage import Stage
from owner_kit.classifier.drafting import chain_settings, draft_claim
from owner_kit.data import open_data
from owner_kit.data.feed import Feed
from owner_kit.export import export_onnx


def story(stage: Stage) -> None:
    stage.say("An owner and a competitor each train a digit classifier on the same images.")
    images, labels = digits.write_digits(stage.folder / "digits")
    torch.save(digits.trained(images, labels, seed=1).state_dict(), stage.folder / "owner.pt")
    competitor = digits.trained(images, labels, seed=2)
    export_onnx(competitor, digits.SHAPE, "classifier", stage.folder / "competitor.onnx")

    stage.say("The owner marks theirs.")
    stage.run("owner-kit embed --model demo.digits:network --weights owner.pt --data digits --out marked")

    stage.say("A thief serves a copy. The authority questions it through its API alone.")
    with stage.serving("marked") as url:
        stage.run(f"authority verify --model {url} --claim marked.claim --out thief.json")

        stage.say("A forger writes a claim of their own to the same endpoint.")
        feed = Feed(open_data(stage.folder / "digits").train, digits.SHAPE)
        settings, classes = chain_settings("veiled", 10, None), list("0123456789")
        forged = draft_claim(Ed25519PrivateKey.generate(), settings, classes, feed, competitor)
        (stage.folder / "forged.claim").write_bytes(forged.to_bytes())
        stage.run(f"authority verify --model {url} --claim forged.claim --out forger.json", expect=1)

    stage.say("The owner's claim does not touch the competitor.")
    stage.run("authority verify --model competitor.onnx --claim marked.claim --out competitor.json", expect=1)

    stage.say("An auditor reruns the first report offline.")
    stage.run("authority audit thief.json --trust authority/trust.json --evidence thief.evidence")

    stage.say("The forger edits their report to say `verified`. It fails its audit.")
    report = json.loads((stage.folder / "forger.json").read_bytes())
    doctored = base64.b64decode(report["payload"]).replace(b'"not-verified"', b'"verified"')
    report["payload"] = base64.b64encode(doctored).decode()
    (stage.folder / "doctored.json").write_text(json.dumps(report))
    stage.run("authority audit doctored.json --trust authority/trust.json", expect=1)
