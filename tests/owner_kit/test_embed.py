import json
import os
import stat
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.stats import binom, chisquare
from torch import nn
from torch.utils.data import TensorDataset

from owner_kit import ChainmarkError, TrainingMark, embed, training
from owner_kit.checking import judge
from owner_kit.classifier import head_fit
from owner_kit.classifier.triggers import Triggers
from owner_kit.data.feed import to_float
from owner_kit.onnx_model import OnnxModel
from owner_kit.output import Output, read_claim
from protocol.schemes import open_marks
from tests.support import owner
from tests.support.classifiers import make_claim
from tests.support.forgery import forged_matches
from tests.support.owner import FACTORY, assert_refused, dataset, owner_kit
from tests.support.shared import ROOT

pytestmark = pytest.mark.xdist_group("embed")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save_file(owner.trained().state_dict(), folder / "weights.safetensors")
    return [
        "--model",
        FACTORY,
        "--weights",
        folder / "weights.safetensors",
        # Keys are random and the network is tiny: the default would hang on a single held-out image.
        "--max-drop",
        "2",
        "--data",
        owner.write_classes(folder / "data", 1200),
    ]


@pytest.fixture(scope="module")
def marked(inputs, tmp_path_factory):
    out = tmp_path_factory.mktemp("embed") / "marked.v1"
    # As Notepad saves it, with one name pasted from a web page.
    names = inputs[3].with_name("names.txt")
    names.write_bytes("\r\n".join([*owner.NAMES[:-1], "cafe\u0301\xa0j ", ""]).encode("utf-8-sig"))
    result = owner_kit("embed", *inputs, "--class-names", names, "--out", f"{out}/", "--json")
    assert result.exit_code == 0, result.output
    return out, json.loads(result.stdout)


def verdict(out):
    return judge(read_claim(out.with_name(f"{out.name}.claim")), OnnxModel(out / "model.onnx").ask).verdict


def test_the_default_is_a_veiled_mark_within_the_budget(marked):
    out, printed = marked
    assert (printed["profile"], printed["length"], printed["threshold"]) == ("veiled", 115, 69)
    assert printed["matches"] >= 104
    assert printed["accuracy_before"] - printed["accuracy_after"] <= 2
    assert verdict(out) == "verified"


def test_what_the_owners_code_prints_stays_out_of_the_json(inputs, tmp_path):
    flags = ["--model", "tests.support.owner:talkative_network", "--profile", "paper", "--json"]
    embedded = owner_kit("embed", *inputs[2:], *flags, "--out", tmp_path / "out")
    stressed = owner_kit("stress", tmp_path / "out", *inputs[-2:], "--only", "int8", "--json")
    assert json.loads(embedded.stdout)["verdict"] == "verified"
    assert [row["attack"] for row in json.loads(stressed.stdout)["rows"]] == ["none", "int8"]
    assert "Building the network" in embedded.stderr
    assert "Building the network" in stressed.stderr


def test_the_secret_lies_beside_the_model_and_nowhere_in_it(marked):
    out, printed = marked
    claim_file = out.with_name("marked.v1.claim")
    assert sorted(path.name for path in out.parent.iterdir() if "stress" not in path.name) == [
        "marked.v1",
        "marked.v1.claim",
    ]
    assert stat.S_IMODE(claim_file.stat().st_mode) == 0o600
    claim = read_claim(claim_file)
    assert claim.terms.classes == (*owner.NAMES[:-1], "café j")
    shipped = (
        b"".join(path.read_bytes() for path in out.iterdir())
        + json.dumps(printed | {"out": "", "claim": ""}).encode()
    )
    for private in (
        claim.terms.secret.encode(),
        claim.key("chain"),
        open_marks(claim)["chain"].queries[0].tobytes(),
        bytes(ROOT),
    ):
        assert private not in shipped


def test_the_weights_load_into_the_owners_module_and_equal_the_export(marked):
    module = owner.network().eval()
    module.load_state_dict(load_file(marked[0] / "model.safetensors"))
    for count in (1, 7):
        images = owner.pictures(count, seed=5)[0]
        expected = module(to_float(torch.from_numpy(images))).detach()
        assert np.allclose(OnnxModel(marked[0] / "model.onnx").run(images), expected, atol=1e-3)


def test_forged_claims_match_only_by_chance(marked):
    claim = read_claim(marked[0].with_name("marked.v1.claim"))
    findings = forged_matches(claim, OnnxModel(marked[0] / "model.onnx").ask, "paper", 400)
    assert {finding.verdict for finding in findings} == {"not-verified"}
    seen = np.bincount(np.clip([finding.statistic["matches"] for finding in findings], 1, 7), minlength=8)[1:]
    expected = np.diff([0, *binom.cdf(range(1, 7), 38, 0.1), 1]) * len(findings)
    assert chisquare(seen, expected).pvalue > 1e-6


def test_stress_runs_every_attack_and_shows_the_one_that_wins(marked, inputs):
    result = owner_kit("stress", marked[0], *inputs[-2:], "--json")
    assert result.exit_code == 0, result.output
    rows = {row["attack"]: row for row in json.loads(result.stdout)["rows"]}
    assert len(rows) == 28
    assert [rows[name]["verdict"] for name in ("none", "int8", "flip", "avoid-public-hash")] == [
        "verified"
    ] * 4
    assert rows["distil"]["verdict"] != "verified"
    assert rows["avoid-public-hash"]["quality"] < rows["none"]["quality"]
    assert marked[0].with_name("marked.v1.stress.html").read_text().count("<svg") == len(rows)


def test_stress_names_the_attacks_when_asked_for_an_unknown_one(marked, inputs):
    assert_refused(owner_kit("stress", marked[0], *inputs[-2:], "--only", "magic"), "jpeg-75")


def test_nothing_is_overwritten(marked, inputs, tmp_path):
    before = marked[0].with_name("marked.v1.claim").read_bytes()
    assert_refused(owner_kit("embed", *inputs, "--out", marked[0]), "never overwritten")
    assert marked[0].with_name("marked.v1.claim").read_bytes() == before
    (tmp_path / "notes.txt").touch()
    assert_refused(owner_kit("embed", *inputs, "--out", tmp_path), "not empty")


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("--weights", "other.pt", "does not fit this model"),
        ("--weights", "text.pt", "is damaged"),
        ("--weights", "absent.pt", "is not a file"),
        ("--data", "empty", "holds no images"),
        ("--model", "nowhere:factory", "could not be called"),
        ("--size", "40", "--size"),
        ("--std", "0", "--std"),
        ("--scheme", "structure", "does not mark classifiers"),
        ("--class-names", "text.pt", "1 class names"),
        ("--class-names", "blank.txt", "is empty"),
        ("--max-drop", "-1", "max_drop"),
    ],
)
def test_bad_input_is_one_line_before_any_training(inputs, tmp_path, monkeypatch, flag, value, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("owner_kit.classifier.teaching.train", None)
    torch.save(nn.Linear(2, 2).state_dict(), "other.pt")
    (tmp_path / "text.pt").write_text("hello")
    (tmp_path / "blank.txt").touch()
    (tmp_path / "empty").mkdir()
    assert_refused(owner_kit("embed", *inputs, "--out", "out", flag, value), words)
    assert not list(tmp_path.glob("out*"))


def test_a_mark_that_misses_its_margin_writes_nothing(tmp_path):
    with pytest.raises(ChainmarkError, match=r"No model was written.*triggers"):
        embed(owner.trained(), dataset(), tmp_path / "out", steps=1)
    assert not list(tmp_path.iterdir())


def test_a_mark_that_misses_its_budget_writes_nothing(tmp_path, monkeypatch):
    def ruin(teacher, *_):
        nn.init.normal_(teacher.model.inner[-1].weight)

    monkeypatch.setattr("owner_kit.classifier.teaching.Teacher.teach", ruin)
    monkeypatch.setattr(Triggers, "shortfall", lambda *_: None)
    with pytest.raises(ChainmarkError, match=r"more than --max-drop 0\.5"):
        embed(owner.trained(), dataset(), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_python_marks_a_copy_of_a_softmax_module_without_labels(tmp_path):
    module = nn.Sequential(owner.trained(), nn.Softmax(1))
    before = [parameter.clone() for parameter in module.parameters()]
    result = embed(module, TensorDataset(dataset().tensors[0]), tmp_path / "out", profile="paper")
    assert (result.summary()["matches"], result.summary()["threshold"]) == (38, 36)
    assert (result.figures["accuracy_before"], result.figures["agreement"] >= 97) == (None, True)
    assert all(map(torch.equal, before, module.parameters()))
    assert not all(map(torch.equal, before, result.model.parameters()))


def test_an_interrupted_embed_carries_on_with_the_same_claim(inputs, tmp_path, monkeypatch):
    arguments = ["embed", *inputs, "--out", tmp_path / "out", "--profile", "paper"]
    monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    steps, deal = [], Triggers.deal

    def interrupted_once(triggers, step, count):
        steps.append(step)
        if len(steps) == 4:
            monkeypatch.setattr(training, "SECONDS_BETWEEN_CHECKPOINTS", 30)
            raise KeyboardInterrupt
        return deal(triggers, step, count)

    monkeypatch.setattr(Triggers, "deal", interrupted_once)
    assert owner_kit(*arguments).exit_code == 130
    draft = (tmp_path / "out.unfinished" / "claim").read_bytes()
    assert_refused(owner_kit(*arguments, "--max-drop", "1"), "other settings")
    assert owner_kit(*arguments).exit_code == 0
    assert steps[:6] == [0, 1, 2, 3, 3, 4]
    assert (tmp_path / "out.claim").read_bytes() == draft


def test_a_full_disk_never_leaves_a_model_without_its_claim(tmp_path, monkeypatch):
    claim, output = make_claim(), Output(tmp_path / "out")
    output.begin("settings")
    output.draft(lambda: claim)

    def full(*_):
        raise OSError(28, "No space left on device")

    for place, name, left in [(os, "fsync", []), (type(tmp_path), "replace", ["out.claim"])]:
        with monkeypatch.context() as patch:
            patch.setattr(place, name, full)
            with pytest.raises(OSError, match="No space"):
                Output(tmp_path / "out").publish(claim)
        assert sorted(path.name for path in tmp_path.glob("out*")) == [*left, "out.unfinished"]
    Output(tmp_path / "out").publish(claim)
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out", "out.claim"]


def test_training_from_scratch(inputs, tmp_path):
    arguments = ["--from-scratch", "--epochs", 5, "--profile", "paper", "--json"]
    result = owner_kit("embed", *inputs[:2], *inputs[-2:], "--out", tmp_path / "out", *arguments)
    assert json.loads(result.stdout)["accuracy_after"] > 90
    assert verdict(tmp_path / "out") == "verified"


def test_the_hook_marks_the_model_in_the_owners_own_loop(tmp_path):
    torch.manual_seed(0)
    module, data = owner.network(), dataset(0.5, 0.25)
    mark = TrainingMark(module, data, tmp_path / "out", mean=[0.5], std=[0.25], profile="paper")
    optimiser = torch.optim.Adam(module.parameters(), 5e-3)
    for _ in range(500):
        images, labels = mark.extend(*data[torch.randint(len(data), (30,))], count=8)
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(images), labels).backward()
        optimiser.step()
    result = mark.finish()
    assert all(map(torch.equal, module.parameters(), result.model.parameters()))
    assert verdict(tmp_path / "out") == "verified"


@pytest.mark.slow
def test_two_processes_under_torchrun_make_one_mark(inputs, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    arguments = ["embed", *inputs, "--out", tmp_path / "out", "--json"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    done = subprocess.run(
        [*launch, "-m", "owner_kit", *arguments], cwd=ROOT, env=environment, capture_output=True, timeout=600
    )
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["verdict"] == verdict(tmp_path / "out") == "verified"


@pytest.mark.parametrize(("weak", "costly", "lead"), [([], [8], 8 / 1.2), ([8, 9.6], [11.6, 14], 10.6)])
def test_the_last_layers_lead_moves_away_from_what_failed(weak, costly, lead):
    assert head_fit.next_lead(weak, costly) == pytest.approx(lead)


def test_a_last_layer_that_starts_too_weak_is_strengthened(tmp_path, monkeypatch):
    monkeypatch.setattr("owner_kit.classifier.teaching.LARGEST_SMALL_INPUT", 64)
    monkeypatch.setattr("owner_kit.classifier.teaching.train", None)
    monkeypatch.setattr(head_fit, "FIRST_LEAD", 1e-4)
    monkeypatch.setattr(head_fit, "LEAD_STEP", 8e4)
    embed(owner.wide(), dataset(), tmp_path / "out", profile="paper", max_drop=5)
    assert verdict(tmp_path / "out") == "verified"


def test_a_large_input_is_marked_in_the_last_layer_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("owner_kit.classifier.teaching.LARGEST_SMALL_INPUT", 64)
    module = owner.wide()
    result = embed(module, dataset(), tmp_path / "out", profile="paper", max_drop=5)
    assert verdict(tmp_path / "out") == "verified"
    assert list(map(torch.equal, module.parameters(), result.model.parameters())) == [True, True, False, True]
    assert "last layer alone" in result.notes[-1]
