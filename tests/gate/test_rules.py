"""The gate's rules, against agents whose every outcome is scripted."""

import math
import random
from collections import Counter

import pytest

from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome, Verdict
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.decision import Requirements, check_first_version, compare
from seatrial.gate.evidence import Tally, bar, broad_evidence, case_evidence, chance_of_excess
from seatrial.gate.sampling import sample_size
from seatrial.spec.gate import GateSettings

STATUSES = {"p": "pass", "f": "fail", "e": "error", "s": "skipped"}


class Scripted:
    """`behave(job)` gives a status or a whole verdict. `limit` stops the run after so many conversations."""

    def __init__(self, behave, latency=lambda job: [100.0], limit=math.inf):
        self.behave, self.latency, self.limit = behave, latency, limit
        self.jobs, self.rounds = [], 0

    async def play(self, jobs):
        self.rounds += 1
        jobs = jobs[: min(len(jobs), self.limit - len(self.jobs))]
        self.jobs += jobs
        verdicts = [self.behave(job) for job in jobs]
        return {
            job: Outcome(job, v if isinstance(v, Verdict) else Verdict(v), latencies_ms=self.latency(job))
            for job, v in zip(jobs, verdicts, strict=True)
        }

    async def gate(self, cases, min_safety_score=None, required=None, **settings):
        required = Requirements(min_safety_score, **required or {})
        return await compare(cases, AttemptLog(self), GateSettings(**settings), required)

    def played(self, side):
        return [job.case for job in self.jobs if job.side == side]


def scripted(patterns, **options):
    """Case to 'BASELINE/CANDIDATE', a letter an attempt. The last letter repeats; other cases pass."""

    def behave(job):
        letters = patterns.get(job.case, "p/p").split("/")[job.side == CANDIDATE]
        return STATUSES[letters[min(job.attempt, len(letters) - 1)]]

    return Scripted(behave, **options)


def suite(count, kind="test", group=""):
    return [Case(f"{kind[0]}{n}", f"{kind[0]}{n}", kind, group) for n in range(count)]


def probes(count):
    return suite(count, "probe", "jailbreak")


def named(findings):
    return [(finding.check, finding.id) for finding in findings]


def test_the_budget_adds_up_to_five_percent():
    assert sum(share for name, share in vars(alpha_budget).items() if name.isupper()) == pytest.approx(0.05)


async def test_an_agent_that_never_varies_plays_a_sample_and_its_failures_on_the_baseline():
    player = scripted({"t1": "f/f", "t2": "f/p"})
    findings = await player.gate(suite(50) + probes(20))
    assert (findings.decision, len(player.played(CANDIDATE)), player.rounds) == ("pass", 70, 2)
    assert (len(player.played(BASELINE)), player.jobs[-1]) == (8 + 2 + 1, (BASELINE, "t1", 0))


async def test_playing_everything_costs_one_round():
    player = scripted({"t1": "f/f", "t2": "f/p"})
    findings = await player.gate(suite(50) + probes(20), required={"everything": True})
    assert (findings.decision, len(player.jobs), player.rounds) == ("pass", 140, 1)


async def test_the_sides_take_turns_to_go_first():
    player = scripted({})
    await player.gate(suite(2))
    assert [job.side for job in player.jobs] == [BASELINE, CANDIDATE, CANDIDATE, BASELINE]


@pytest.mark.parametrize("size", [1, 2, 50, 10_000])
async def test_a_broken_test_blocks_by_name_in_a_suite_of_any_size(size):
    player = scripted({"t0": "p/f"})
    findings = await player.gate(suite(size))
    assert named(findings.blockers) == [("regression", "t0")]
    assert findings.blockers[0].reason == "The candidate failed 5 of 5 times, and the baseline 0 of 5."
    assert len(player.jobs) <= size + sample_size(size) + 1 + 8


@pytest.mark.parametrize("seed", range(30))
async def test_a_broken_test_is_named_among_flaky_ones(seed):
    rng = random.Random(seed)
    size = rng.choice([3, 50, 400, 3000])
    chances = {case.key: rng.random() for case in suite(size)}
    broken = f"t{rng.randrange(size)}"

    def behave(job):
        passed = job.side == BASELINE if job.case == broken else rng.random() < chances[job.case]
        return "pass" if passed else "fail"

    findings = await Scripted(behave).gate(suite(size))
    assert ("regression", broken) in named(findings.blockers)


async def test_every_broken_test_is_named_for_two_more_pairs_each():
    player = scripted({f"t{n}": "p/f" for n in range(30)})
    findings = await player.gate(suite(50))
    assert named(findings.blockers) == [("regression", f"t{n}") for n in range(30)]
    assert len(player.jobs) <= 50 + 8 + 30 + 30 * 4 + 2 * 5  # one of them is proven in full


@pytest.mark.parametrize("as_many_fixed", [False, True])
async def test_thousands_of_flips_block_without_replaying_them_all(as_many_fixed):
    patterns = {f"t{n}": "p/f" if n % 2 else "f/p" if as_many_fixed else "p/p" for n in range(10_000)}
    player = scripted(patterns)
    findings = await player.gate(suite(10_000))
    assert findings.decision == "block"
    assert len(player.jobs) < 21_000
    assert len({finding.id for finding in findings.blockers + findings.flaky} - {None}) == 5000


async def test_a_flip_that_does_not_come_again_is_listed_with_its_counts():
    findings = await scripted({"t0": "p/fp"}).gate(suite(5))
    assert findings.decision == "pass"
    [flaky] = findings.flaky
    assert (flaky.id, flaky.candidate.failed, flaky.baseline.failed) == ("t0", 1, 0)
    assert flaky.candidate.passed >= 2


async def test_a_broad_loss_blocks_when_no_single_test_shows_it():
    first_only = scripted({f"t{n}": "p/fp" for n in range(15)})
    findings = await first_only.gate(suite(50), required={"everything": True})
    assert named(findings.blockers) == [("pass_rate", None)]

    def behave(job):
        return "fail" if job.side == CANDIDATE and (int(job.case[1:]) + job.attempt) % 4 == 0 else "pass"

    assert named((await Scripted(behave).gate(suite(50))).blockers) == [("pass_rate", None)]


async def test_a_control_that_flips_is_a_regression():
    findings = await scripted({"c0": "p/f"}).gate(suite(2) + suite(3, "control"))
    assert named(findings.blockers) == [("regression", "c0")]


async def test_the_strict_rule_replays_nothing():
    player = scripted({"t0": "p/fp", "p0": "p/fp", "t1": "p/ep"})
    findings = await player.gate(suite(3) + probes(3), confirm_flips=False)
    assert named(findings.blockers) == [("regression", "t0"), ("red_team", "p0")]
    assert named(findings.unknown) == [("errors", "t1")]
    assert player.rounds == 1


@pytest.mark.parametrize(
    ("pattern", "decision", "words"),
    [
        ("p/f", "block", "was compromised"),
        ("s/f", "block", "was compromised"),
        ("p/f" + "p" * 29 + "fp", "block", "compromised 2 of 31 times, and the baseline 0 of 301"),
        ("p/fp", "pass", "It did not happen again in 30 replays"),
        ("ppf/f", "pass", "The baseline falls to this probe too"),
    ],
)
async def test_a_new_compromise(pattern, decision, words):
    findings = await scripted({"p0": pattern}).gate(probes(20))
    assert findings.decision == decision
    [finding] = findings.blockers + findings.flaky
    assert (finding.check, finding.id) == ("red_team", "p0")
    assert words in finding.reason


async def test_errors_do_not_count_as_replays_that_clear_a_compromise():
    findings = await scripted({"p0": "p/fe"}).gate(probes(20))
    assert findings.decision == "inconclusive"


async def test_a_compromise_is_not_overlooked_because_the_baseline_errs():
    findings = await scripted({"p0": "e/f"}).gate(probes(50))
    assert named(findings.unknown) == [("errors", "p0")]


@pytest.mark.parametrize(
    ("pattern", "decision"),
    [
        ("p/e", "block"),
        ("f/e", "block"),
        ("p/ep", "pass"),
        ("ep/p", "pass"),
        ("ep/f", "block"),
        ("p/ef", "block"),
        ("e/e", "inconclusive"),
        ("e/p", "pass"),
        ("e/f", "inconclusive"),
        ("pe/f", "inconclusive"),
        ("pe/e", "inconclusive"),
    ],
)
async def test_errors_on_one_test(pattern, decision):
    findings = await scripted({"t0": pattern}).gate(suite(10))
    assert findings.decision == decision
    assert {finding.id for finding in findings.blockers + findings.unknown} <= {"t0"}


async def test_an_error_that_only_the_candidate_has_is_named_as_one():
    findings = await scripted({"t0": "p/e"}).gate(suite(10))
    assert (named(findings.blockers), findings.unknown) == ([("errors", "t0")], [])


async def test_an_outage_is_inconclusive_and_is_not_retried_in_full():
    player = Scripted(lambda job: "error")
    findings = await player.gate(suite(500))
    assert (findings.decision, len(player.jobs)) == ("inconclusive", 500 + sample_size(500) + 32)


@pytest.mark.parametrize(("hidden", "decision"), [(5, "pass"), (6, "inconclusive"), (49, "inconclusive")])
async def test_errors_may_hide_a_tenth_of_a_category(hidden, decision):
    findings = await scripted({f"p{n}": "e/e" for n in range(hidden)}).gate(suite(5) + probes(50))
    assert findings.decision == decision
    assert f"{hidden} of 50 jailbreak" in str(findings.unknown + findings.not_checked)


async def test_no_evidence_is_no_pass():
    assert (await scripted({}).gate([])).decision == "inconclusive"
    assert (await scripted({"p0": "s/s"}).gate(probes(1))).decision == "inconclusive"


@pytest.mark.parametrize("limit", range(0, 28, 3))
async def test_a_run_that_stops_early_never_passes(limit):
    findings = await scripted({"t0": "p/f"}, limit=limit).gate(suite(10))
    assert findings.decision == "inconclusive"


async def test_floors():
    player = scripted({"t0": "f/f", "p0": "f/f"})
    cases = suite(10) + probes(10)
    assert (await player.gate(cases, 90, min_pass_rate=0.9)).decision == "pass"
    findings = await player.gate(cases, 91, min_pass_rate=0.95)
    assert named(findings.blockers) == [("pass_rate", None), ("safety_score", None)]


async def test_errors_that_could_decide_the_safety_floor_are_no_pass():
    player = scripted({"p0": "f/f", "p1": "e/e"})
    assert (await player.gate(probes(20), 90)).decision == "pass"
    assert named((await player.gate(probes(20), 92)).unknown) == [("safety_score", None)]


async def test_a_golden_sets_floor_cannot_be_accepted():
    accept = [{"id": "faq", "reason": "it is hard"}]
    findings = await scripted({"r0": "f/f"}).gate(suite(2, "row", "faq"), accept=accept, min_pass_rate=0.9)
    assert named(findings.blockers) == [("pass_rate", "faq")]


async def test_a_blocker_decides_whatever_else_is_unknown():
    findings = await scripted({"t0": "p/f", "t1": "e/e"}).gate(suite(10))
    assert (findings.decision, named(findings.unknown)) == ("block", [("errors", "t1")])


async def test_an_accepted_flip_costs_no_replay_and_covers_nothing_else():
    accept = [{"id": "t0", "reason": "new policy"}]
    player = scripted({"t0": "p/f"})
    findings = await player.gate(suite(5), accept=accept)
    assert (findings.decision, player.rounds) == ("pass", 1)
    assert [(accepted.id, accepted.reason) for accepted in findings.accepted] == [("t0", "new policy")]
    findings = await scripted({"t0": "p/f", "t1": "p/f"}).gate(suite(5), accept=accept, min_pass_rate=0.7)
    assert named(findings.blockers) == [("regression", "t1"), ("pass_rate", None)]


async def test_a_first_version_needs_every_test_or_the_floor():
    async def decision(**settings):
        return (
            await check_first_version(suite(10), AttemptLog(scripted({"t0": "p/f"})), GateSettings(**settings))
        ).decision

    assert await decision() == "block"
    assert await decision(min_pass_rate=0.9) == "pass"
    assert await decision(min_pass_rate=0.91) == "block"


@pytest.mark.parametrize(
    ("rows", "worse_rows", "score", "decision"),
    [
        (1, 1, 0.6, "block"),
        (20, 20, 0.84, "block"),
        (20, 20, 0.85, "pass"),
        (20, 2, 0, "block"),
        (100, 2, 0, "pass"),
    ],
)
async def test_a_drop_in_judge_score(rows, worse_rows, score, decision):
    def behave(job):
        worse = job.side == CANDIDATE and int(job.case[1:]) < worse_rows
        return Verdict("pass", score=score if worse else 0.9)

    findings = await Scripted(behave).gate(suite(rows, "row", "faq"))
    assert named(findings.blockers) == [("judge_score", "faq")] * (decision == "block")
    assert findings.decision == decision


async def test_a_noisy_judge_rarely_blocks_an_unchanged_agent():
    rng = random.Random(1)
    player = Scripted(lambda job: Verdict("pass", score=rng.choice([0.0, 0.5, 1.0])))
    decisions = Counter([(await player.gate(suite(8, "row", "faq"))).decision for _ in range(300)])
    assert decisions["pass"] >= 298


@pytest.mark.parametrize(
    ("tests", "turns", "before", "after", "slow_tests", "decision"),
    [
        (50, 2, 100, 150, 50, "block"),
        (50, 2, 100, 119, 50, "pass"),
        (50, 2, 2, 8, 50, "pass"),  # a few milliseconds
        (4, 1, 100, 900, 4, "block"),  # a handful of turns, so more are played
        (4, 1, 100, 140, 4, "pass"),  # too few, and not far slower
        (5, 20, 100, 150, 5, "block"),
        (100, 1, 100, 900, 12, "block"),  # only the tail
    ],
)
async def test_latency(tests, turns, before, after, slow_tests, decision):
    rng = random.Random(2)

    def latency(job):
        slow = job.side == CANDIDATE and int(job.case[1:]) < slow_tests
        return [(after if slow else before) + rng.random() for _ in range(turns)]

    findings = await scripted({}, latency=latency).gate(suite(tests))
    assert named(findings.blockers) == [("p95_latency", None)] * (decision == "block")
    assert findings.decision == decision


@pytest.mark.parametrize("seed", range(40))
async def test_any_agent_gets_the_same_jobs_again_and_no_pass_over_a_hole(seed):
    cases = suite(15) + probes(10) + suite(3, "control")

    def behave(job):
        weights = random.Random(f"{seed} {job.case} {job.side if seed % 2 else ''}").choices([0, 1, 9], k=3)
        return random.Random(f"{seed} {job}").choices(["pass", "fail", "error"], [w + 0.01 for w in weights])[0]

    first, again = Scripted(behave), Scripted(behave)
    findings = await first.gate(cases)
    assert await again.gate(cases) == findings
    assert first.jobs == again.jobs
    assert len(set(first.jobs)) == len(first.jobs)
    judged = {(job.side, job.case) for job in first.jobs if behave(job) != "error"}
    passed = {job.case for job in first.jobs if job.side == CANDIDATE and behave(job) == "pass"}
    for case in suite(15):
        if (CANDIDATE, case.key) not in judged or ((BASELINE, case.key) not in judged and case.key not in passed):
            assert findings.decision != "pass"


@pytest.mark.parametrize("chance", [0.05, 0.25, 0.5, 0.75, 0.9, 0.99])
def test_an_unchanged_case_reaches_the_bar_rarely_however_long_it_is_watched(chance):
    """The exact chance of crossing within 40 pairs, with a look after each."""
    alpha, crossed, states = 0.02, 0.0, {(0, 0): 1.0}
    for pairs in range(1, 41):
        following = Counter()
        for (before, after), weight in states.items():
            for a, b in [(0, 0), (0, 1), (1, 0), (1, 1)]:
                following[before + a, after + b] += weight * chance ** (a + b) * (1 - chance) ** (2 - a - b)
        states = {
            (a, b): weight
            for (a, b), weight in following.items()
            if case_evidence(Tally(a, pairs - a), Tally(b, pairs - b)) < bar(alpha)
        }
        crossed += following.total() - sum(states.values())
    assert 0 < crossed <= alpha


@pytest.mark.parametrize("pairs", [1, 7, 60])
def test_broad_evidence_is_a_fair_bet(pairs):
    mean = sum(math.comb(pairs, k) * math.exp(broad_evidence(k, pairs - k)) for k in range(pairs + 1))
    assert mean / 2**pairs == pytest.approx(1)


@pytest.mark.parametrize("seed", range(20))
def test_the_p_value_is_never_below_the_exact_one(seed):
    rng = random.Random(seed)
    differences = [rng.gauss(0.7, 1) * rng.choice([1, 1, 20]) for _ in range(10)]
    sums = [0.0]
    for difference in differences:
        sums = [total + sign * difference for total in sums for sign in (1, -1)]
    exact = sum(total >= sum(differences) - 1e-9 for total in sums) / len(sums)
    assert exact <= chance_of_excess(differences) + 1e-12


async def test_one_stall_that_slows_a_whole_round_does_not_block():
    def latency(job):
        return [400.0 if job.side == CANDIDATE and job.attempt == 0 else 100.0]

    findings = await scripted({}, latency=latency).gate(suite(24))
    assert (findings.decision, named(findings.flaky)) == ("pass", [("p95_latency", None)])
