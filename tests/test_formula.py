"""Formulas and traits give the predictor that they state, and bad ones a clear message."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from conftest import explained_data, read
from scipy import stats

import lsirm_pymc as lp
from lsirm_pymc.kernel.predictor import Predictor

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
PERSONS = pd.DataFrame(
    {
        "year": RNG.normal(2000, 2, 30),
        "sex": ["f", "m", "m"] * 10,
        "school": list("ABCDE") * 6,
        "gap": [np.nan, *range(29)],
        "same": 1,
        "my col": RNG.normal(size=30),
    }
)
ITEMS = pd.DataFrame(
    {"mode": ["do", "want"] * 4, "length": RNG.normal(5, 1, 8), "page": list("ppqqrrss")},
    [f"item{k + 1}" for k in range(8)],
)
DATA = read(RNG.integers(2, size=(30, 8)), person_info=PERSONS, item_info=ITEMS)
YEAR, MALE = PERSONS[["year"]].to_numpy(), (PERSONS[["sex"]] == "m").to_numpy(float)
WANT, LENGTH = (ITEMS["mode"] == "want").to_numpy(float), ITEMS["length"].to_numpy()
SCHOOL, PAGE = pd.factorize(PERSONS["school"])[0], pd.factorize(ITEMS["page"])[0]


def drawn(model, count=1):
    variables = model.free_RVs + model.deterministics
    values = pm.draw(variables, count, random_seed=1, mode="FAST_COMPILE")
    return {variable.name: x for variable, x in zip(variables, values, strict=True)}


def eta_without_residuals(formula):
    """Draw the parameters, with the persons' and items' own effects all but switched off."""
    model = lp.irt1pl(DATA, formula=formula, priors=lp.Priors(beta_sd=1e-9, sigma_theta=1e-9))
    values = drawn(model)
    predictor = Predictor(
        model["y"].owner.op.likelihood.design, {n: x[None] for n, x in values.items()}
    )
    eta = np.column_stack([predictor.eta(i, slice(None))[0] for i in range(8)])
    return eta, values, dict(zip(model.coords["term"], values["effect"], strict=True))


def test_fixed_effects_are_those_of_the_long_table():
    eta, _, effect = eta_without_residuals(
        "resp ~ year * sex + mode * year + length + length:sex + `my col`"
    )
    columns = {
        "Intercept": 1,
        "year": YEAR,
        "sex[m]": MALE,
        "mode[want]": WANT,
        "length": LENGTH,
        "my col": PERSONS[["my col"]].to_numpy(),
        "year:sex[m]": YEAR * MALE,
        "mode[want]:year": YEAR * WANT,
        "length:sex[m]": LENGTH * MALE,
    }
    assert set(effect) == set(columns)
    np.testing.assert_allclose(eta, sum(effect[name] * x for name, x in columns.items()), atol=1e-6)
    assert np.abs(eta).max() < 40  # the prior does not mind where years have their zero


def centred(x):
    return x - x.mean(axis=0)


@pytest.mark.parametrize(
    ("formula", "name", "expected"),
    [
        ("(1 | school)", "school", lambda e: e[SCHOOL]),
        ("(1 | page)", "page", lambda e: e[PAGE, 0]),
        ("(sex || school)", "school", lambda e: e[SCHOOL, :1] + e[SCHOOL, 1:] * MALE),
        ("(mode | school)", "school", lambda e: e[SCHOOL, :1] + e[SCHOOL, 1:] * WANT),
        ("(year | item)", "item", lambda e: centred(YEAR) * e[:, 0]),
        ("(0 + sex | item)", "item", lambda e: centred(MALE) * e[:, 0]),
        ("(1 | item:school)", "item_school", lambda e: centred(e.reshape(5, 8)[SCHOOL])),
        ("(1 | person:page)", "person_page", lambda e: e.reshape(30, 4)[:, PAGE]),
    ],
)
def test_effects_vary_by_their_group(formula, name, expected):
    eta, values, effect = eta_without_residuals(formula)
    wanted = np.broadcast_to(effect["Intercept"] + expected(values[f"{name}_effect"]), eta.shape)
    np.testing.assert_allclose(eta, wanted, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"traits": "mode"},
        {"traits": ITEMS["mode"].to_dict()},
        {"traits": ITEMS["mode"][::-1]},
        {"traits": {"do": ITEMS.index[::2], "want": ITEMS.index[1::2]}},
        {"formula": "(0 + mode | id) + (1 | item)"},
    ],
)
def test_every_way_to_declare_traits_gives_the_same(options):
    model = lp.irt1pl(DATA, **options)
    assert list(model.coords["trait"]) == ["do", "want"]
    np.testing.assert_array_equal(
        model["y"].owner.op.likelihood.design.structure.loadings.T, [1 - WANT, WANT]
    )


def test_a_general_trait_stays_beside_specific_ones():
    model = lp.irt1pl(DATA, formula="(1|person) + (0 + mode || person)")
    loadings = model["y"].owner.op.likelihood.design.structure.loadings
    np.testing.assert_array_equal(loadings.T, [np.ones(8), 1 - WANT, WANT])
    assert "trait_correlation" not in model.named_vars


def test_each_testlet_has_its_own_sd():
    model = lp.irt1pl(DATA, formula="(1 | person:page)")
    values = drawn(model)
    assert list(model.coords["person_page_testlet"]) == list("pqrs")
    ratios = (values["person_page_effect"] / values["person_page_raw"]).reshape(30, 4)
    np.testing.assert_allclose(ratios, np.tile(values["sigma_person_page"], (30, 1)))


def test_correlations_have_the_lkj_prior_and_reach_theta():
    values = drawn(lp.irt2pl(DATA, traits="page", priors=lp.Priors(correlation=2)), 800)
    for a, b in ((0, 1), (2, 3)):
        r = values["trait_correlation"][:, a, b]
        assert stats.kstest(r, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001
        products = (values["theta"][..., a] * values["theta"][..., b]).mean(axis=1)
        line = stats.linregress(r, products)
        assert abs(line.slope - 1) < 4 * line.stderr


def test_reference_levels_can_be_chosen():
    ordered = PERSONS.assign(sex=pd.Categorical(PERSONS["sex"], ["m", "x", "f"]))
    data = read(DATA.to_frame(), person_info=ordered, item_info=ITEMS)
    model = lp.irt1pl(data, formula="sex + relevel(mode, 'want') + scale(year)")
    assert list(model.coords["term"]) == ["Intercept", "sex[f]", "mode[do]", "scale(year)"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"formula": "age"}, "'age'.*year, sex"),
        ({"formula": "gap"}, "missing for 1 persons: 0"),
        ({"formula": "same"}, "same for all persons"),
        ({"formula": "year + I(2 * year)"}, "cannot be told apart"),
        ({"formula": "I(year + length)"}, "a:b"),
        ({"formula": "log(`my col`)"}, "not finite"),
        ({"formula": "0 + sex"}, "intercept"),
        ({"formula": "sex +"}, "cannot be read"),
        ({"formula": "relevel(sex, 'q')"}, "no level 'q'"),
        ({"formula": "1 | school"}, r"\(terms \| group\)"),
        ({"formula": "(year | person)"}, "constant within each person"),
        ({"formula": "(mode | item)"}, "constant within each item"),
        ({"formula": "I(open('x'))"}, "cannot use"),
        ({"formula": "I(year.shape)"}, "cannot use"),
        ({"formula": "(mode | person)", "traits": "page"}, "once"),
        ({"formula": "(1 | person)", "traits": "page"}, "general trait"),
        ({"formula": "(1 | person) + (0 + page | person)"}, r"Write \|\|"),
        ({"formula": "(0 + length + I(length**2) | person)"}, r"Write \|\|"),
        ({"formula": "year:(1 | school)"}, r"by \+"),
        ({"traits": {"item1": "a", "item2": "b"}}, "item3.*no trait"),
        ({"traits": {"a": ["item1"], "b": ITEMS.index}}, "'a' has fewer than two"),
        ({"traits": ["a"] + ["b"] * 7}, "'a' has fewer than two"),
        ({"guessing": 1}, "below the ceiling"),
        ({"guessing": "yes"}, "estimated"),
        ({"guessing": {"nope": 0.2}}, "nope"),
        ({"extra": lambda data: np.ones(30)}, r"\[:, None\]"),
        ({"correlated_slopes": True, "priors": "jeon2021"}, "default prior"),
    ],
)
def test_bad_options_name_the_culprit(options, words):
    with pytest.raises(ValueError, match=words):
        lp.irt3pl(DATA, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "I(year + ('`' == open(PATH, 'w') == '`'))",
        "I('`' + str(open(PATH, 'w')) + '`')",
        'C(sex, levels=["`", open(PATH, "w"), "`"])',
        "{open(PATH, 'w')}",
        "I(year + `x`.__class__(open(PATH, 'w')))",
        "I([open(PATH, 'w') for k in year])",
    ],
)
def test_a_formula_never_runs_code(formula, tmp_path):
    with pytest.raises(ValueError, match="formula"):
        lp.irt1pl(DATA, formula=formula.replace("PATH", repr(str(tmp_path / "ran"))))
    assert not (tmp_path / "ran").exists()


def test_a_saved_formula_never_runs_code(explained, tmp_path):
    code = f"I(age + ('`' == open({str(tmp_path / 'ran')!r}, 'w') == '`'))"
    changed, data = explained.copy(), explained_data()[0]
    description = json.loads(changed["lsirm/model"].item())
    description["items"]["formula"] = code
    changed["lsirm/model"] = xr.DataArray(np.array(json.dumps(description), object))
    for use in (lambda: lp.score(changed, data), lambda: lp.kfold(changed)):
        with pytest.raises(ValueError, match="formula"):
            use()
    assert not (tmp_path / "ran").exists()
