"""Weighted ties, waves and kinds: from a file to the results, also through the command."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from conftest import quick

import lsirm_pymc as lp
from lsirm_pymc.cli import main
from lsirm_pymc.results.posterior import Posterior

pytestmark = pytest.mark.slow

IDS = list("abcdefg")
COUNTS = pd.DataFrame(
    np.random.default_rng(0).poisson(np.arange(49).reshape(7, 7) % 5 * 5), IDS, IDS
)
COUNTS = COUNTS.mask(np.eye(7, dtype=bool))
EDGES = (
    COUNTS.stack()
    .dropna()
    .rename_axis(["from", "to"])
    .rename("sent")
    .reset_index()
    .query("sent > 0")
)


def ties(network):
    return network.to_frame().loc[IDS, IDS].to_numpy()


def test_every_form_keeps_the_weights(tmp_path):
    COUNTS.to_csv(tmp_path / "matrix.csv")
    COUNTS.to_csv(tmp_path / "bare.csv", header=False, index=False)
    COUNTS.to_csv(tmp_path / "rows.csv", header=False)
    COUNTS.set_axis(range(11, 18)).set_axis(range(11, 18), axis=1).to_csv(tmp_path / "numbers.csv")
    EDGES.to_csv(tmp_path / "edges.csv", index=False, sep=";", decimal=",")
    EDGES.to_csv(tmp_path / "headless.csv", index=False, header=False)
    events = EDGES.loc[EDGES.index.repeat(EDGES["sent"].astype(int)), ["from", "to"]]
    forms = [
        lp.network(COUNTS),
        lp.network(EDGES),
        lp.network(EDGES.assign(year=2020, km=np.arange(len(EDGES))), weights="sent"),
        lp.network(events, family="count"),
        lp.network(
            nx.from_pandas_edgelist(
                EDGES.assign(weight=EDGES["sent"]), "from", "to", "weight", nx.DiGraph
            )
        ),
        lp.network(nx.from_pandas_edgelist(events, "from", "to", create_using=nx.MultiDiGraph)),
        lp.network(tmp_path / "bare.csv", persons=IDS),
        *(lp.network(tmp_path / f"{name}.csv") for name in ("matrix", "rows", "edges", "headless")),
    ]
    for found in forms:
        np.testing.assert_array_equal(ties(found), COUNTS)
        assert found.layers[0].scale.family == "count"
    np.testing.assert_array_equal(lp.network(tmp_path / "numbers.csv").ties, COUNTS)
    np.testing.assert_array_equal(ties(lp.network(EDGES, weights=False)), np.sign(COUNTS))
    with pytest.warns(lp.DataWarning, match="more than once"):
        lp.network(events)


def test_an_undirected_graph_and_a_triangle_keep_their_weights():
    graph = nx.karate_club_graph()
    expected = nx.to_numpy_array(graph) + np.diag(np.full(34, np.nan))
    for found in (lp.network(graph), lp.network(np.triu(expected, 1), directed=False)):
        np.testing.assert_array_equal(found.ties, expected)
        assert not found.directed and found.layers[0].scale.family == "graded"
    correlations = lp.network(np.corrcoef(np.random.default_rng(0).normal(size=(8, 20))))
    assert not correlations.directed and correlations.layers[0].scale.family == "continuous"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (np.sign(COUNTS).mask(COUNTS > 22, 9), {}, "0, 1, 9.*missing_values="),
        (COUNTS.mask(COUNTS > 22, 999), {}, r"missing_values=\[999\]"),
        (np.sign(COUNTS) + 1, {}, "1, 2, which leave their family in doubt"),
        (COUNTS / 7, {"family": "count"}, "whole numbers"),
        (COUNTS, {"directed": False}, "differs from that from"),
        (EDGES.assign(sent=EDGES["sent"] / 7), {}, "unlisted=0"),
        (EDGES.assign(km=np.arange(len(EDGES))), {}, "sent, km.*weights="),
        (EDGES.rename(columns={"sent": "year"}), {}, "waves or weights"),
        (nx.from_pandas_edgelist(EDGES, "from", "to", "sent"), {}, "sent, which may be weights"),
        ({"advice": COUNTS, "help": COUNTS}, {}, "waves=.*kinds="),
        (
            None,
            {"waves": [COUNTS, COUNTS.rename(index=str.upper, columns=str.upper)]},
            "None of the ids",
        ),
    ],
)
def test_weights_in_doubt_are_never_guessed(source, options, words):
    with pytest.raises(ValueError, match=words):
        lp.latent_distance(lp.network(source, **options))


def test_waves_are_matched_by_id_and_put_in_order():
    later = COUNTS.drop(index="c", columns="c").iloc[::-1, ::-1]
    found = lp.network(waves={"autumn": COUNTS, "spring": later})
    table = found.to_frame().loc["spring"]
    assert table.loc["c"].isna().all() and table.loc["a", "b"] == COUNTS.loc["a", "b"]
    rows = pd.concat([EDGES.assign(t=10), EDGES.assign(t=9).query("to != 'c'")])
    found = lp.network(rows, waves="t")
    assert found.layer_names == ["9", "10"] and found.to_frame().loc["9"]["c"].sum() == 0
    kinds = lp.network(kinds={"mail": EDGES, "met": np.sign(COUNTS * COUNTS.T)})
    assert [(x.directed, x.scale.family) for x in kinds.layers] == [
        (True, "count"),
        (False, "binary"),
    ]


CASES = {
    "waves": ("latent_distance", {"waves": 3}),
    "kinds": ("latent_distance", {"kinds": ["binary", "count", "graded", "continuous"]}),
    "reciprocal kinds": ("ame", {"kinds": ["count", "graded", "continuous"], "ndim": 1}),
    "waves of counts": ("bilinear", {"waves": 2, "family": "count", "directed": False}),
}


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_layers_from_simulation_to_report(case, tmp_path):
    name, options = CASES[case]
    simulated = lp.simulate(name, n_persons=30, missing=0.1, random_seed=1, **options)
    network = simulated.data
    idata = quick(lp.zoo[name](network, ndim=options.get("ndim", 2)))
    fit = Posterior(idata)
    for parameter in set(fit.description.with_role("population")) & set(simulated.truth):
        draws = fit[parameter]
        assert (
            np.abs(draws.mean(axis=0) - simulated.truth[parameter]) < 4 * draws.std(axis=0)
        ).all()

    observed, expected = network.to_frame(), lp.predict(idata)
    filled = np.array(lp.predict(idata, draws=100, random_seed=0))
    seen = observed.notna().to_numpy()
    assert (filled[:, seen] == observed.to_numpy()[seen]).all()
    gaps = ~seen & expected.notna().to_numpy()
    errors = (filled[:, gaps].mean(axis=0) - expected.to_numpy()[gaps]) / (
        filled[:, gaps].std(axis=0) + 0.1
    )
    assert np.abs(errors).mean() < 0.12
    assert lp.gof(idata, draws=100).statistics["flagged"].mean() < 0.1
    held_out = lp.kfold(
        idata, 3, draws=100, tune=100, chains=2, cores=1, random_seed=1, progressbar=False
    )
    loo = lp.loo(idata)
    assert np.corrcoef(held_out.elpd_i, loo.elpd_i)[0, 1] > 0.85 and held_out.elpd < loo.elpd
    assert len(lp.maps(idata, mode=0)) == len(network.layers) and len(lp.person_table(idata)) == 30
    assert f"{network.layered}s of ties" in lp.report(idata, tmp_path / "r.html").read_text("utf-8")


@pytest.mark.long
def test_real_valued_ties_keep_their_unit():
    network = lp.simulate("bilinear", n_persons=25, family="continuous", random_seed=1).data
    fits = [quick(lp.bilinear(factor * network.ties + 7 * factor)) for factor in (1, 1000)]
    small, large = (lp.effect_table(idata) for idata in fits)
    for name, factor in {
        "Intercept": 1000,
        "tie_sigma": 1000,
        "sigma_sender": 1000,
        "reciprocity": 1,
    }.items():
        assert large["mean"][name] / factor == pytest.approx(
            small["mean"][name], abs=small["sd"][name]
        )
    apart = lp.waic(fits[0]).elpd - lp.waic(fits[1]).elpd
    assert apart == pytest.approx(600 * np.log(1000), abs=10)


def run(*words):
    brief = "--draws", 60, "--tune", 60, "--chains", 2, "--cores", 1, "--seed", 1, "--quiet"
    return main(["network", *map(str, (*words, *brief))])


def test_the_command_fits_waves_and_cross_validates(tmp_path, capsys):
    frame = lp.simulate("latent_distance", n_persons=20, waves=3, random_seed=1).data.to_frame()
    files = [tmp_path / f"wave{wave}.csv" for wave in "123"]
    for wave, path in zip("123", files, strict=True):
        frame.loc[wave].add_prefix("p").add_prefix("p", axis=0).to_csv(path)
    out = tmp_path / "out"
    assert run(*files, "--waves", "--kfold", 2, "--out", out) == 0
    assert "stability" in capsys.readouterr().out
    names = {"effects", "persons", "predicted", "kfold", "fit", "map", "report"}
    assert {path.stem for path in out.glob("[!.]*")} == names
    assert pd.read_csv(out / "kfold.csv")["ties"].item() == 3 * 20 * 19
    assert main(["report", str(out / "fit.nc")]) == 0

    for words, message in {
        (*files,): "--waves or --kinds",
        (files[0], "--blocks", 3): "no use for --blocks",
        (files[0], "--model", "jlsm"): "--answers",
        (files[0], "--model", "lsirm2pl"): "no network model",
    }.items():
        assert run(*words, "--out", out) == 2 and message in capsys.readouterr().err
    assert main(["fit", str(files[0]), "--model", "sbm", "--out", str(out)]) == 2
    assert "lsirm network" in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("sbm", "persons"),
        ("network_mediation", "mediation"),
        ("network_influence", "influence"),
        ("hierarchical_dlsjm", "schools"),
        ("ising", "edges"),
    ],
)
def test_the_command_writes_what_a_model_is_for(name, table, tmp_path):
    data = lp.simulate(name, n_persons=48, random_seed=1).data
    words = [tmp_path / "data.csv", "--model", name, "--out", tmp_path / "out"]
    if isinstance(data, lp.Responses):
        data.to_frame().join(data.person_info).to_csv(words[0])
    else:
        data.to_frame().to_csv(words[0])
        if data.responses:
            data.responses.to_frame().to_csv(tmp_path / "answers.csv")
            words += ["--answers", tmp_path / "answers.csv"]
        if data.person_info.size:
            data.person_info.to_csv(tmp_path / "info.csv")
            words += ["--person-info", tmp_path / "info.csv"]
    assert run(*words) == 0 and len(pd.read_csv(tmp_path / "out" / f"{table}.csv")) > 2
