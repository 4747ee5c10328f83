"""Replays a whole log: the tree against its checkpoints, and each entry against those before it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from protocol.claim import owner_signed
from protocol.errors import ChainmarkError, CheckError
from protocol.log.checkpoint import Checkpoint
from protocol.log.entries import (
    ChallengeEntry,
    DrawEntry,
    Draws,
    Entry,
    RegistrationEntry,
    ReportEntry,
    RootEntry,
    parse_entry,
)
from protocol.log.merkle import Frontier
from protocol.reports.trust import Trust


def check_history(
    trust: Trust, latest: str, leaves: Iterable[bytes], earlier: Sequence[str] = ()
) -> Checkpoint:
    """`leaves` must be the log that the `latest` checkpoint signs, and extend each `earlier` one."""
    head = trust.open_latest(latest)
    roots: defaultdict[int, set[bytes]] = defaultdict(set)
    for checkpoint in [head, *(trust.open_checkpoint(note)[0] for note in earlier)]:
        roots[checkpoint.size].add(checkpoint.root)
    tree, rules = Frontier(), _Rules(trust)
    for leaf in leaves:
        tree.append(leaf)
        if tree.size in roots and roots[tree.size] != {tree.root}:
            raise CheckError(f"The first {tree.size:,} entries are not those that a checkpoint signed.")
        rules.admit(tree.size - 1, parse_entry(leaf))
    if not tree.size == head.size == max(roots):
        raise CheckError(f"The log has {tree.size:,} entries, but {max(roots):,} were signed for.")
    if rules.versions < len(trust.roots):
        raise CheckError("The log does not hold the newest root of the trust file.")
    return head


@dataclass
class _Case:
    """One registration. Each list holds log indices, so a count at any size is one bisection."""

    commitment: str
    account: int | None = None
    draws: list[int] = field(default_factory=list)
    repeats: list[int] = field(default_factory=list)
    trials: dict[str, int] = field(default_factory=dict)


class _Rules:
    def __init__(self, trust: Trust) -> None:
        self.trust, self.versions = trust, 0
        self.claims: set[tuple[str, str]] = set()
        self.cases: dict[int, _Case] = {}
        self.challenges: defaultdict[int | None, list[int]] = defaultdict(list)
        self.open_draws: dict[int, _Case] = {}

    def admit(self, index: int, entry: Entry) -> None:
        if breach := self._breach(index, entry):
            raise CheckError(f"Entry {index} {breach}.")

    def _breach(self, index: int, entry: Entry) -> str | None:
        match entry:
            case RootEntry():
                self.versions += 1
                if self.versions > len(self.trust.roots):
                    raise ChainmarkError("The trust file is behind the log. Run `authority keys follow`.")
                root = self.trust.roots[self.versions - 1].root
                if (entry.version, entry.root_sha256) != (root.version, root.sha256):
                    return "names a root that is not the trust file's"
            case RegistrationEntry(owner_key=owner_key, commitment=commitment):
                if not owner_signed(*map(bytes.fromhex, (owner_key, commitment, entry.signature))):
                    return "registers a claim that its owner did not sign"
                if (owner_key, commitment) in self.claims:
                    return "registers a claim for the second time"
                self.claims.add((owner_key, commitment))
                self.cases[index] = _Case(commitment)
            case ChallengeEntry():
                if not (case := self.cases.get(entry.registration)) or case.account is not None:
                    return "challenges a claim that is unregistered or already has its nonce"
                case.account = entry.account
                self.challenges[entry.account].append(index)
            case DrawEntry():
                if not (case := self.cases.get(entry.registration)) or case.account is None:
                    return "is a draw for a claim with no challenge"
                case.draws.append(index)
                self.open_draws[index] = case
            case ReportEntry(draws=Draws() as draws):
                if not self._counts_hold(index, entry.commitment, draws):
                    return "is a report that miscounts its draws"
        return None

    def _counts_hold(self, index: int, commitment: str, draws: Draws) -> bool:
        case, size = self.open_draws.pop(draws.entry, None), draws.log_size
        if case is None or case.commitment != commitment or not draws.entry < size <= index:
            return False
        first_seen = case.trials.setdefault(draws.trial, index)
        suspects = bisect_left(case.draws, size) - bisect_left(case.repeats, size) - (first_seen < size)
        if first_seen < index:
            case.repeats.append(index)
        return (draws.challenges, draws.suspects) == (
            bisect_left(self.challenges[case.account], size),
            suspects,
        )
