"""`embed` for an image-to-image model: fit or train, commit, take the challenge, export and check."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from nets.image_to_image.hiding import Ripples
from nets.image_to_image.marker import Layer, Marker
from nets.image_to_image.structures import EDGES
from owner_kit import processes
from owner_kit.checking import judge_pictures, run_onnx
from owner_kit.export import export_onnx
from owner_kit.image_to_image import into_weights
from owner_kit.image_to_image.contact_sheet import ROWS, contact_sheet
from owner_kit.image_to_image.drafting import (
    TRIAL_STEPS,
    StructureDraft,
    draft_claim,
    set_aside_controls,
    spread_part,
    trial_answers,
)
from owner_kit.image_to_image.framing import MULTIPLE, Framing
from owner_kit.image_to_image.quality import psnr, ssim
from owner_kit.image_to_image.spread_fitting import claimed_layer
from owner_kit.image_to_image.stages import MarkerCard, save_marker, set_strength, structure_finder
from owner_kit.image_to_image.structure_training import PRESETS
from owner_kit.keys import owner_key, write_secret
from owner_kit.onnx_model import OnnxModel
from owner_kit.request import Marked, Options, Request
from owner_kit.training import place
from protocol.assessment import Assessment
from protocol.claim import Claim
from protocol.errors import ChainmarkError
from protocol.schemes.spread import Spread
from protocol.schemes.structure import Structure, StructureSettings
from protocol.verdict import Verdict

PSNR = {"spread": 40.0, "structure": 38.0}
MEASURED = 48
# How far below the requested PSNR unseen pictures may fall before the embed fails.
PSNR_SLACK = 3.0


def embed_image_model(request: Request) -> Marked:
    marking = _Marking(request)
    figures, check = processes.on_first(marking.publish)
    output = request.output
    return Marked(
        marking.result, output.folder, output.claim, check, figures, _notes(request, figures, check)
    )


def strengths(options: Options) -> dict[str, float]:
    """Each mark's own PSNR. Their errors add, and --psnr sets the total."""
    chosen = {name: PSNR[name] for name in sorted(set(options.schemes or ["spread"]))}
    shift = 0 if options.psnr is None else options.psnr - _together(chosen)
    return {name: value + shift for name, value in chosen.items()}


def _together(psnrs: dict[str, float]) -> float:
    return -10 * math.log10(sum(10 ** (-value / 10) for value in psnrs.values()))


class _Marking:
    """Constructing it does all the training, in every process. `publish` is for the first alone."""

    def __init__(self, request: Request) -> None:
        _refuse_unsuitable(request)
        self.request, options, model = request, request.options, request.model
        self.psnrs = strengths(options)
        self.framing = Framing.of(model, model.shape)
        train, held_out = request.data.split()
        self.controls, self.pool = set_aside_controls(self.framing.examples(model, train))
        self.unseen = self.framing.examples(model, held_out, MEASURED)
        self.structure = self._trained_structure() if "structure" in self.psnrs else None
        if "spread" in self.psnrs:
            steps = min(options.steps or TRIAL_STEPS, TRIAL_STEPS)
            self.trial = trial_answers(self.pool, steps, request.output.work / "trial.pt")
        self.claim = processes.on_first(lambda: request.claim(self._draft))
        self.marker, self.card = self._marker()
        self.served: nn.Module = nn.Sequential(model, self.marker)
        self.result: nn.Module = self.served
        if options.into_weights:
            side = None if self.framing.fixed or min(self.framing.shape[:2]) < MULTIPLE else MULTIPLE
            steps, checkpoint = options.steps or into_weights.STEPS, request.output.work / "weights.pt"
            into_weights.train_into_weights(model, self.marker, self.pool.inputs, side, steps, checkpoint)
            self.served, self.result = model, model.inner

    def publish(self) -> tuple[dict[str, Any], Assessment]:
        output, clean = self.request.output, self.unseen.outputs
        export_onnx(self.served, self.framing.shape, "image-to-image", output.staging / "model.onnx")
        exported = OnnxModel(output.staging / "model.onnx")
        check, marked = judge_pictures(self.claim, exported.run), exported.run(self.unseen.inputs)
        figures: dict[str, Any] = {
            "psnr": round(psnr(marked, clean), 2),
            "ssim": round(ssim(marked, clean), 4),
        }
        if problem := _shortfall(check, figures["psnr"], _together(self.psnrs)):
            raise ChainmarkError(f"No model was written: {problem}")
        if self.request.options.into_weights:
            self.request.model.save_weights(output.staging)
        else:
            save_marker(self.marker, self.card, output.staging)
        extracted = Structure(self.claim).extract(marked[:ROWS], run_onnx) if self.structure else None
        # Beside the claim and as private, since it shows the mark apart from the picture.
        sheet = output.claim.with_suffix(".sheet.png")
        sheet.unlink(missing_ok=True)
        write_secret(sheet, contact_sheet(clean[:ROWS], marked[:ROWS], extracted))
        output.publish(self.claim)
        return figures | {"contact_sheet": str(sheet)}, check

    def _trained_structure(self) -> StructureDraft:
        options = self.request.options
        self.preset = PRESETS[options.preset or ("medium" if processes.on_gpu() else "small")]
        kind = options.structure if options.structure in EDGES else "regions"
        draft = StructureDraft(
            self.pool,
            structure_finder(options.structure),
            StructureSettings.model_validate({"step": options.colour_step, "structure": kind}),
            replace(self.preset, steps=options.steps or self.preset.steps),
            self.psnrs["structure"],
            self.request.output.work,
        )
        draft.trainer.train_together()
        draft.trainer.train_against_surrogate()
        return draft

    def _draft(self) -> Claim:
        parts = {"structure": self.structure.part()} if self.structure else {}
        if "spread" in self.psnrs:
            parts["spread"] = spread_part(self.pool, self.trial, self.psnrs["spread"])
        return draft_claim(owner_key(), self.controls, parts)

    def _marker(self) -> tuple[Marker, MarkerCard]:
        layers: dict[str, Layer] = {}
        card: dict[str, Any] = {"channels": self.pool.outputs.shape[3]}
        outputs = np.concatenate([self.controls.outputs, self.pool.outputs])
        if "spread" in self.psnrs:
            mark = Spread(self.claim)
            layers["spread"], card["neurons"] = claimed_layer(mark), mark.projection.shape[1]
            set_strength(layers["spread"].requires_grad_(False), outputs, self.psnrs["spread"])
        if self.structure:
            layers["structure"] = self.structure.layer(Structure(self.claim).word)
            card |= {
                "hider": self.preset.hider,
                "drawn_from": "contours"
                if isinstance(self.structure.trainer.hnet, Ripples)
                else "brightness",
                "structure": self.request.options.structure,
            }
            set_strength(layers["structure"], outputs, self.psnrs["structure"])
        marker = Marker(layers, card["channels"])
        place(marker)
        return marker, MarkerCard(**card)


def _refuse_unsuitable(request: Request) -> None:
    options = request.options
    if "chain" in options.schemes or options.from_scratch:
        raise ChainmarkError(
            "The chain and --from-scratch are for classifiers. Use --scheme spread or structure."
        )
    if "structure" in options.schemes and not request.authority:
        raise ChainmarkError(
            "A structure mark counts only under a challenge. Give --authority, or use --scheme spread."
        )
    if set(options.schemes) == {"structure"} and options.colour_step == 30:
        raise ChainmarkError(
            "The 9 bits of --colour-step 30 earn no verdict. Use 10 or 20, or add --scheme spread."
        )


def _shortfall(check: Assessment, measured: float, wanted: float) -> str | None:
    if not check.controls.passed:
        return f"the export fails the authority's controls. {check.controls.cause}"
    for finding in check.findings:
        found = finding.verdict is Verdict.VERIFIED if finding.scheme == "spread" else finding.log10_bound < 0
        if not found:
            needs_challenge = finding.scheme == "spread" and finding.log10_limit < -30
            return (
                f"the {finding.scheme} mark fails its self-check (bound 1e{finding.log10_bound:.0f}). "
                f"{'Give --authority, raise' if needs_challenge else 'Raise'} --steps or lower --psnr."
            )
    if measured < wanted - PSNR_SLACK:
        return (
            f"unseen outputs are at {measured:.1f} dB, not {wanted:.1f}. Supply more images or raise --steps."
        )
    return None


def _notes(request: Request, figures: dict[str, Any], check: Assessment) -> list[str]:
    notes = ["Unseen outputs: {psnr:.1f} dB, SSIM {ssim:.3f}. See {contact_sheet}.".format(**figures)]
    for finding in check.findings:
        facts = finding.statistic
        detail = (
            f"a bound of 1e{finding.log10_bound:.0f}"
            if finding.scheme == "spread"
            else f"the {facts['bits']}-bit colour on {facts['successes']} of {finding.queries} probes"
        )
        notes.append(f"Self-check of {finding.scheme}: {finding.verdict}, with {detail}.")
    if not request.options.into_weights:
        notes.append(
            "This model is for serving only: whoever holds the file can cut the mark off. "
            "To ship weights, use --into-weights."
        )
    if not request.authority:
        notes.append(
            "Without --authority the limit is 2^-128, too strict to catch a copy trained on your API."
        )
    return notes
