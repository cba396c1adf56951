"""Clusters, distances, rotations and groups."""

import numpy as np
import pandas as pd
import pytest
from conftest import clustered_data, quick, read
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group
from sklearn.metrics import adjusted_rand_score

import lsirm_pymc as lp
from lsirm_pymc.stats.maps.partition import best_thomas
from lsirm_pymc.stats.maps.rotation import rotation_matrix

TRUE = clustered_data().item_info["true_cluster"]
methods = pytest.mark.parametrize("method", ["spectral", "neyman_scott"])


@methods
def test_item_clusters_are_the_true_ones(clustered, method):
    found = lp.cluster_items(clustered, method, draws=40)
    assert adjusted_rand_score(TRUE, found.labels) == 1
    same = np.equal.outer(*[TRUE.to_numpy()] * 2)
    assert (
        found.together.to_numpy()[same].mean() > 0.9 > 0.1 > found.together.to_numpy()[~same].mean()
    )
    own = (found.together * same).sum(axis=1)
    np.testing.assert_allclose(found.stability, (own - 1) / 5)


@methods
def test_person_clusters_follow_their_positions(clustered, method):
    found = lp.cluster_persons(clustered, method, n_clusters=3, draws=5)
    positions = lp.person_table(clustered)[["z1", "z2"]]
    nearest = np.linalg.norm(
        positions.to_numpy()[:, None] - found.centres.to_numpy(), axis=-1
    ).argmin(axis=1)
    assert np.mean(nearest + 1 == found.labels) > 0.85


@pytest.mark.parametrize("k", [1, 2, 4])
def test_thomas_process_recovers_its_centres_and_spread(k):
    rng = np.random.default_rng(k)
    centres = np.array([[0, 0], [3, 0], [0, 3], [4, 4]])[:k]
    points = np.repeat(centres, 20, axis=0) + rng.normal(0, 0.3, (20 * k, 2))
    best = max((best_thomas(points, n) for n in range(1, 7)), key=lambda one: one.log_evidence)
    assert len(best.centres) == k and best.sd == pytest.approx(0.3, abs=0.3 * 3 / np.sqrt(80 * k))


def test_rotations_find_simple_structure():
    simple = np.kron(np.diag([3.0, 2.0, 1.5]), np.ones((4, 1)))
    turned = simple @ ortho_group.rvs(3, random_state=0)
    np.testing.assert_allclose(turned @ rotation_matrix(turned, "varimax"), simple, atol=1e-6)
    skewed = simple[:8, :2] @ np.linalg.cholesky([[1, 0.5], [0.5, 1]])
    np.testing.assert_allclose(
        skewed @ rotation_matrix(skewed, "oblimin"), simple[:8, :2], atol=1e-3
    )


def test_maps_share_an_orientation_and_regions_hold_their_share(clustered):
    turned = clustered.copy(deep=True)
    for name in "zw":
        turned["posterior"][name].values[...] = turned["posterior"][name].values @ ortho_group.rvs(
            2, random_state=1
        )
    a, b = lp.maps({"a": clustered, "b": turned})
    np.testing.assert_allclose(a.items[["x", "y"]], b.items[["x", "y"]], atol=1e-9)
    row, draws = a.items.iloc[0], clustered["posterior/w"].values[:, :, 0].reshape(-1, 2)
    local = ((draws - row[["x", "y"]].to_numpy(float)) @ [1, 1j]) * np.exp(
        -1j * np.radians(row["angle"])
    )
    assert np.mean(
        np.hypot(local.real / row["width"], local.imag / row["height"]) < 0.5
    ) == pytest.approx(0.9, abs=0.01)
    (rotated,) = lp.maps(clustered, rotation="varimax")
    np.testing.assert_allclose(pdist(rotated.items[["x", "y"]]), pdist(a.items[["x", "y"]]))
    assert "distorts distances" in " ".join(lp.maps(clustered, rotation="oblimin")[0].captions)


def test_distances(clustered):
    posterior = clustered["posterior"]

    def direct(a, b):
        return (posterior["gamma"] * np.sqrt(((a - b) ** 2).sum("axis"))).values

    w = posterior["w"]
    expected = direct(w.sel(item="A1"), w.sel(item="B3"))
    row = lp.item_distances(clustered).loc["A1", "B3"]
    assert (row["distance"], row["distance_upper"]) == pytest.approx(
        (expected.mean(), np.quantile(expected, 0.95))
    )
    assert set(TRUE[lp.neighbours(clustered, "B3").index[:5]]) == {"B"}
    own = lp.person_distances(clustered, ["0007"]).loc["0007", "C1"]
    assert own["distance"] == pytest.approx(
        direct(posterior["z"].sel(person="0007"), w.sel(item="C1")).mean()
    )
    with pytest.raises(ValueError, match="no item Z9"):
        lp.neighbours(clustered, "Z9")


def test_closeness_of_named_groups(clustered):
    assert (lp.closeness(clustered, "true_cluster")["probability"] > 0.99).all()
    groups = {"scattered": ["A1", "B1", "C1"], "tight": ["A3", "A4", "A5"]}
    assert lp.closeness(clustered, groups).loc["scattered", "probability"] < 0.25
    assert lp.closeness(clustered, groups["tight"])["probability"].item() > 0.9
    assert lp.closeness(clustered, groups, against="scattered").loc["tight", "difference_upper"] < 0


def test_groups_of_persons(clustered):
    assert lp.contrast_groups(clustered, "side").contrasts.iloc[0]["shift_lower"] > 1
    assert lp.contrast_groups(clustered, "coin").contrasts.iloc[0]["shift"] < 0.4


def test_a_moved_item_is_found_and_unseen_pairs_are_indirect(clustered):
    truth = {name: lp.example().truth[name] for name in ("w", "gamma", "alpha")}
    truth["w"][0] = truth["w"][8]
    table = lp.simulate(
        "lsirm2pl", n_persons=400, n_items=18, random_seed=1, **truth
    ).data.to_frame()
    table.iloc[:200, 16] = table.iloc[200:, 17] = np.nan
    moved = quick(lp.lsirm2pl(read(table.set_axis(TRUE.index, axis=1))))
    found = lp.compare_maps(clustered, moved)
    shifts = found.items
    assert found.differ and list(shifts.index[shifts["moved"]]) == ["A1"] and "A1" in repr(found)
    same = lp.compare_maps(clustered, clustered)
    assert "Nothing moved" in repr(same) and "A1" not in repr(same) and not same.differ
    assert shifts["shift"].idxmax() == "A1" and shifts.loc["A1", "shift_lower"] > 2
    assert (shifts["probability"].drop("A1") > 0.99).sum() <= 1
    pairs = lp.item_distances(moved)
    assert list(pairs.index[pairs["indirect"]]) == [("C5", "C6")]
    assert len(lp.plot_distances(moved).axes[0].images) == 2


def test_what_does_not_apply_says_why(classical):
    for function in (lp.cluster_items, lp.plot_map, lp.item_distances, lp.plot_map_interactive):
        with pytest.raises(ValueError, match="no map"):
            function(classical)
    with pytest.raises(ValueError, match="no thresholds"):
        lp.plot_thresholds(classical)
    few = quick(
        lp.lsirm2pl(read(pd.DataFrame(clustered_data().to_frame().iloc[:50, :4]))), draws=20
    )
    with pytest.raises(ValueError, match="Too few items"):
        lp.cluster_items(few)
