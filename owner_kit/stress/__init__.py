"""How a mark stands up to a thief: each attack's cost to the thief, beside the verdict that follows it."""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from boltons.fileutils import atomic_save
from torch import nn

from owner_kit.data import DataLike, open_data
from owner_kit.output import claim_path, read_claim
from owner_kit.progress import say
from owner_kit.stress.attacks import UNTOUCHED, Attack, Outcome, Row, StressReport, StressSettings
from protocol.errors import ChainmarkError

__all__ = ["Attack", "Outcome", "StressReport", "StressSettings", "stress"]


def stress(
    out: str | os.PathLike[str],
    data: DataLike,
    *,
    model: nn.Module | str | None = None,
    only: Sequence[str] = (),
    epochs: int = 2,
) -> StressReport:
    """Attack the marked model in `out`. `only` holds names, groups or patterns such as "jpeg-*".

    Finished attacks are kept beside `out` until all are done, so an interrupted call carries on.
    """
    claim_file = claim_path(out)
    claim, opened, settings = read_claim(claim_file), open_data(data), StressSettings(model, epochs)
    if claim.terms.task == "classifier":
        from owner_kit.classifier.stress import classifier_attacks

        attacks = list(classifier_attacks(Path(out), claim, opened, settings))
    else:
        from owner_kit.image_to_image.stress import image_rows

        attacks = list(image_rows(Path(out), claim, opened, settings))
    journal = claim_file.with_suffix(".stress-unfinished")
    report = StressReport(commitment=claim.commitment.hex(), epochs=epochs, images=len(opened.train), rows=())
    done = {}
    if journal.exists():
        earlier = StressReport.from_json(journal.read_bytes(), str(journal))
        done = {row.attack: row for row in earlier.rows if earlier.with_rows([]) == report}
    chosen = _choose(attacks, only)
    for number, attack in enumerate(chosen, start=1):
        if attack.name not in done:
            say(f"Attack {number} of {len(chosen)}: {attack.name}")
            done[attack.name] = Row.of(attack, attack.run())
            with atomic_save(str(journal), overwrite_part=True) as file:
                assert file
                file.write(report.with_rows(done.values()).canonical())
    journal.unlink()
    return report.with_rows(done[attack.name] for attack in chosen)


def _choose(attacks: Sequence[Attack], only: Sequence[str]) -> list[Attack]:
    def matches(attack: Attack, pattern: str) -> bool:
        return pattern == attack.group or fnmatch.fnmatch(attack.name, pattern)

    if unknown := [pattern for pattern in only if not any(matches(attack, pattern) for attack in attacks)]:
        raise ChainmarkError(
            f"No attack is called {unknown[0]!r}. Choose from: {', '.join(a.name for a in attacks)}."
        )
    return [
        a for a in attacks if not only or a.name == UNTOUCHED or any(matches(a, pattern) for pattern in only)
    ]
