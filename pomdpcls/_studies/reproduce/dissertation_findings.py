"""Our results beside the dissertation's tables, and whether its findings hold."""

from importlib.resources import files

import numpy as np
import pandas as pd

from pomdpcls._studies.reproduce.domains import DOMAINS
from pomdpcls._studies.statistics import chess_scores

METHODS = ("voi", "mc-norton", "norton", "ao-star", "es", "sp", "ppp")
_COUNTS = ["wins", "ties", "losses"]
_FULL_EVEN_SCORE = 300  # 6 rivals × 5 levels × 20 replicas, all tied
# Bayer Zubek 2003, Table 5.46(f), by method and then by domain. Tables 5.8 and 5.9 are in the CSV file.
_PUBLISHED_SCORES = (
    (302.5, 324, 287, 275, 334),
    (252, 307, 310, 318, 299.5),
    (227, 289, 289.5, 292, 207.5),
    (297, 286, 302.5, 307, 310.5),
    (353, 299, 291.5, 289.5, 306.5),
    (331, 311.5, 325, 307.5, 316),
    (337.5, 283.5, 294.5, 311, 326),
)


def chess_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the chess scores among the Laplace methods, scaled so that tying every time scores 300."""
    rivals = pairs[pairs["method"].str.endswith("-l") & pairs["other"].str.endswith("-l")]
    rows = []
    for domain, published in zip(DOMAINS, zip(*_PUBLISHED_SCORES, strict=True), strict=True):
        scores = chess_scores(rivals[rivals["domain"] == domain].set_index("method"))
        scores *= _FULL_EVEN_SCORE / scores.mean()
        for name, theirs in zip(METHODS, published, strict=True):
            rows.append((domain, f"{name}-l", scores[f"{name}-l"], theirs))
    return pd.DataFrame(rows, columns=["domain", "method", "score", "published_score"])


def laplace_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return each Laplace method's wins, ties and losses against its plain form."""
    ours = pairs[pairs["method"] == pairs["other"] + "-l"]
    ours = ours.drop(columns="method").rename(columns={"other": "method"})
    with (files("pomdpcls._studies.reproduce") / "published_laplace.csv").open("rb") as file:
        published = pd.read_csv(file).rename(columns={name: f"published_{name}" for name in _COUNTS})
    return ours.merge(published, on=["method", "domain", "level"])


def findings(runs: pd.DataFrame, chess: pd.DataFrame, laplace: pd.DataFrame, quick: bool) -> str:
    """Return the tables as text, and each finding with its evidence."""
    texts = [f"{row.score:5.1f} ({row.published_score:5.1f})" for row in chess.itertuples()]
    cells = chess.assign(cell=texts).pivot(index="method", columns="domain", values="cell")
    counts = [*_COUNTS, *(f"published_{name}" for name in _COUNTS)]
    totals = laplace.groupby("method")[counts].sum().loc[list(METHODS)]
    scores = chess.pivot_table("score", "method", "domain", sort=False)
    means = runs.groupby(["method", "domain", "level"])[["training_cost", "total_cost"]].mean()
    ratios = np.exp(np.log(means / means.loc["ao-star"]).groupby("method").mean())
    searches = ratios.loc[[name + suffix for name in METHODS[3:] for suffix in ("", "-l")], "total_cost"]
    overall, robust = scores.sum(axis=1), scores.loc["sp-l"]
    claims = [
        (
            "Laplace helps",
            (totals["wins"] > totals["losses"]).all(),
            f"{totals['wins'].sum()} wins and {totals['losses'].sum()} losses against the plain forms",
        ),
        (
            "Plain AO* overfits",
            ratios["training_cost"].idxmin() == "ao-star" and searches.idxmax() == "ao-star",
            f"ao-star-l costs {ratios.loc['ao-star-l', 'training_cost']:.3f} times as much in training and "
            f"{ratios.loc['ao-star-l', 'total_cost']:.3f} times as much in testing",
        ),
        (
            "Nor-L is the worst of the seven Laplace methods",
            overall.idxmin() == "norton-l",
            f"its scores sum to {overall['norton-l']:.1f}, "
            f"and the lowest other's to {overall.drop('norton-l').min():.1f}",
        ),
        (
            "SP-L is robust on every domain",
            (robust >= _FULL_EVEN_SCORE).all(),
            f"its lowest score is {robust.min():.1f}, on {robust.idxmin()}; "
            f"tying every time scores {_FULL_EVEN_SCORE}",
        ),
    ]
    lines = [
        "A quick run, too small to judge the findings by." if quick else "The full experiment.",
        "Bins come from the whole data, as in the dissertation, so these costs are optimistic.\n",
        "Chess scores, with Table 5.46(f) in brackets",
        cells.loc[scores.index, list(DOMAINS)].to_string(),
        f"\nLaplace against the plain form, beside Tables 5.8 and 5.9\n{totals.to_string()}\n",
        *(f"{claim}: {'' if holds else 'NOT '}reproduced ({why})." for claim, holds, why in claims),
    ]
    return "\n".join(lines) + "\n"
