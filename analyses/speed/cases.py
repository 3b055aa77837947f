"""What is timed. The files are those of inputs.py."""

from typing import NamedTuple


class Case(NamedTuple):
    command: str  # what follows `chaincat`
    call: str = ""  # the same work in Python, with no files or report
    mirt: str = ""  # the arguments of mirt.R
    mirt_can_check: bool = True  # its standard errors take too long for a large model
    in_release: bool = False  # whether 0.2.0 is timed too
    rounds: int = 3


def _calibrate(name: str, model: str = "", in_r: str = "2PL", **more: object) -> Case:
    flag, keyword = (f" --model {model}", f", model={model!r}") if model else ("", "")
    call = f"cc.calibrate('{name}.csv'{keyword})"
    return Case(f"calibrate {name}.csv{flag}", call, f"{name}.csv {in_r}", **more)


def _on_a_bank(command: str, name: str, **more: object) -> Case:
    call = f"cc.{command}('{name}.csv', 'fci-standin')"
    return Case(f"{command} {name}.csv --bank fci-standin", call, **more)


REAL = {
    "calibrate ECPE, 2PL": _calibrate("ecpe", "2pl", in_release=True),
    "calibrate ECPE, 3PL": _calibrate("ecpe", "3pl", "3PL"),
    "calibrate ECPE, by default": _calibrate("ecpe"),
    "calibrate PSVT:R, 1PL": _calibrate("psvtr", "1pl", "1PL"),
    "calibrate PSVT:R, 3PL": _calibrate("psvtr", "3pl", "3PL"),
    "calibrate FCI": _calibrate("fci_sphere"),
    "calibrate TIMSS": _calibrate("timss", mirt_can_check=False, rounds=1),
    "calibrate matura, GPCM": _calibrate("matura", "gpcm", "gpcm"),
    "calibrate math4, bifactor": Case(
        "calibrate math4.csv --model bifactor --groups math4_groups.csv",
        "cc.calibrate('math4.csv', model='bifactor', groups='math4_groups.csv')",
        "math4.csv math4_groups.csv",
        mirt_can_check=False,
        rounds=1,
    ),
    "calibrate MSAT-B, DIF": Case(
        "calibrate msatb.csv --by cohort",
        "cc.calibrate('msatb.csv', by='cohort')",
        "msatb.csv 2PL",
        rounds=1,
    ),
    "track C-test, no bank": Case(
        "track ctest_pre.csv ctest_post.csv",
        "cc.track(['ctest_pre.csv', 'ctest_post.csv'])",
        rounds=1,
    ),
    "track spatial, no bank": Case(
        "track spatial_long.csv", "cc.track('spatial_long.csv')", rounds=1
    ),
    "track lectures, no bank": Case(
        "track lectures_long.csv", "cc.track('lectures_long.csv')", rounds=1
    ),
    "power, partial credit": Case("power matura_bank.csv", "cc.power('matura_bank.csv')", rounds=1),
}

SYNTHETIC = {
    "calibrate 80 by 30": _calibrate("small", in_release=True),
    "calibrate 30,000 by 30": _calibrate("large", rounds=1),
    "calibrate 5,000 by 300, sparse": _calibrate("sparse", mirt_can_check=False, in_release=True),
    "track 25, no bank": Case("track term_25.csv", "cc.track('term_25.csv')", in_release=True),
    "track 25": _on_a_bank("track", "term_25"),
    "track 200": _on_a_bank("track", "term_200", in_release=True),
    "track 2,000": _on_a_bank("track", "term_2000", in_release=True),
    "track 2,000, with blanks": _on_a_bank("track", "blanks_2000", in_release=True, rounds=1),
    "track 480, two cohorts": Case(
        "track study.csv --bank fci-standin --by method",
        "cc.track('study.csv', 'fci-standin', by='method')",
        rounds=1,
    ),
    "track 480, eight cohorts": Case(
        "track study.csv --bank fci-standin --by school",
        "cc.track('study.csv', 'fci-standin', by='school')",
        rounds=1,
    ),
    "track 480, a numeric covariate": Case(
        "track study.csv --bank fci-standin --by method --adjust prepared",
        "cc.track('study.csv', 'fci-standin', by='method', adjust='prepared')",
        rounds=1,
    ),
    "track 100, partial credit, no bank": Case(
        "track marks_twice.csv --model gpcm", "cc.track('marks_twice.csv', model='gpcm')", rounds=1
    ),
    "compare 200": _on_a_bank("compare", "term_200", in_release=True, rounds=1),
    "score 25": _on_a_bank("score", "term_25"),
    "score 2,000": _on_a_bank("score", "term_2000"),
    "score 200, no bank": Case("score term_200.csv", "cc.score('term_200.csv')"),
    "simulate": Case("simulate fci-standin", "cc.simulate('fci-standin')", in_release=True),
    "simulate a million, chained": Case(
        "simulate fci-standin --students 1000000 --prior chained",
        "cc.simulate('fci-standin', students=1_000_000, prior='chained')",
        in_release=True,
    ),
    "plan": Case("plan fci-standin", "cc.plan('fci-standin')", in_release=True),
    "power": Case("power fci-standin", "cc.power('fci-standin')", rounds=1),
}

TEN_TIMES = {
    "calibrate 50,000 by 300, sparse": Case("calibrate large_sparse.csv", rounds=1),
    "track 20,000": Case("track term_20000.csv --bank fci-standin", rounds=1),
    "score 20,000": Case("score term_20000.csv --bank fci-standin", rounds=1),
}
