"""Decisions on voice commands, and evaluations, as text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from wayseal_cli.output import table

if TYPE_CHECKING:
    from wayseal_ml.speaker import Decision
    from wayseal_ml.speaker.paper import Row, Tables
    from wayseal_ml.speaker.trials import Trials


def decision(it: "Decision") -> tuple[str, str]:
    score = "" if it.score is None else f"{it.score:.3f} for {it.best}, needs {it.threshold:.3f}"
    return it.speaker or f"refused: {it.refusal}", score


def _percent(*shares: float | None) -> list[str]:
    return ["" if share is None else f"{share:.1%}" for share in shares]


def _paper_table(title: str, rows: Sequence["Row"]) -> list[str]:
    heading = ("", "VAL ACC", "VAL F1", "VAL JAC", "VAL S", "TEST ACC", "TEST F1", "TEST JAC", "TEST S", "CLIPS", "")
    cells = [
        (
            row.name + " *" * row.chosen,
            *(
                c
                for s in (row.validation, row.test)
                for c in (*_percent(s.accuracy, s.f1, s.jaccard), f"{s.seconds:.2f}")
            ),
            *_percent(row.test.clips),
            " ".join(row.members),
        )
        for row in rows
    ]
    return [title, *table(cells, heading), ""]


def _default(found: "Trials") -> list[str]:
    trials = [
        (
            it.condition,
            *_percent(it.ranked_first, it.equal_error_rate, it.admitted, it.misnamed, it.strangers_admitted),
            ", ".join(f"{count} {why}" for why, count in it.refusals.items()),
        )
        for it in found.trials
    ]
    return [
        f"The default method: {found.users} users, {found.test_clips} test clips, {found.stranger_clips} of strangers",
        *table(trials, ("", "RANKED FIRST", "EER", "ADMITTED", "MISNAMED", "STRANGERS ADMITTED", "USERS REFUSED AS")),
        "",
        *table([[*vars(it).values()] for it in found.attacks], ("SPOOF", "CLIPS", "CAUGHT BY ITS CHECK", "ADMITTED")),
        "",
        f"Enrolment took {found.enrolment_s:.1f} s, and the median decision {found.decision_ms:.0f} ms.",
    ]


def evaluation(tables: Sequence["Tables"], trials: "Trials | None", one_recording: Sequence[str]) -> list[str]:
    lines = []
    if one_recording:
        lines += [f"Tested on their enrolment's own recording, which flatters: {', '.join(one_recording)}", ""]
    for each in tables:
        lines += _paper_table(f"Table 2, split by {each.split}: fusions, with KNN", each.fusions)
        lines += _paper_table(f"Table 3, split by {each.split}: classifiers", each.classifiers)
        lines += _paper_table(
            f"Table 4, split by {each.split}: majority votes, by each criterion that some classifier meets",
            each.ensembles,
        )
    if tables:
        lines += [
            "* is the best on validation. Scores are of frames; CLIPS is of test clips, by their frames' vote.",
            "",
        ]
    return lines + (_default(trials) if trials else [])
