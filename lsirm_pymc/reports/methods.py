"""The methods paragraph of a report, and its references."""

from lsirm_pymc.errors import listing
from lsirm_pymc.priors import PRESETS, SIGMA_LOG_SD, Pair
from lsirm_pymc.results.posterior import Fit

REFERENCES = {
    "Jeon et al., 2021": "Jeon, M., Jin, I. H., Schweinberger, M., & Baugh, S. (2021). Mapping "
    "unobserved item-respondent interactions: A latent space item response model with interaction "
    "map. Psychometrika, 86, 378-403.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler. Journal "
    "of Machine Learning Research, 15, 1593-1623.",
    "Leimkuhler & Matthews, 2013": "Leimkuhler, B., & Matthews, C. (2013). Rational construction "
    "of stochastic numerical methods for molecular sampling. Applied Mathematics Research eXpress, "
    "2013, 34-56.",
    "Abril-Pla et al., 2023": "Abril-Pla, O., et al. (2023). PyMC: A modern, and comprehensive "
    "probabilistic programming framework in Python. PeerJ Computer Science, 9, e1516.",
    "Gelman & Meng, 1998": "Gelman, A., & Meng, X.-L. (1998). Simulating normalizing constants: "
    "From importance sampling to bridge sampling to path sampling. "
    "Statistical Science, 13, 163-185.",
    "Meng & Wong, 1996": "Meng, X.-L., & Wong, W. H. (1996). Simulating ratios of normalizing "
    "constants via a simple identity: A theoretical exploration. Statistica Sinica, 6, 831-860.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., "
    "& B\u00fcrkner, P.-C. "
    "(2021). Rank-normalization, folding, and localization: An improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis, 16, 667-718.",
}
_COUNTS = {"1": "one", "2": "two", "3": "three", "4": "four"}
_SAMPLERS = {
    "nuts": "the No-U-Turn sampler (Hoffman & Gelman, 2014)",
    "approximate": "unadjusted Langevin dynamics (Leimkuhler & Matthews, 2013), which gives an "
    "approximate posterior,",
}


def _normal(pair: Pair) -> str:
    return f"Normal({pair[0]:g}, SD {pair[1]:g})"


def _scale(name: str, prior: float | Pair) -> str:
    if isinstance(prior, tuple):
        return f"the square of {name} ~ InverseGamma({prior[0]:g}, {prior[1]:g})"
    return f"{name} ~ HalfNormal({prior:g})"


def _priors(fit: Fit) -> list[str]:
    description = fit.description
    priors = fit.description.priors
    design = fit.design
    if description.slopes and priors.alpha is None:
        told = [
            "theta ~ Normal(0, SD 1)",
            f"log alpha normal, with mean ~ {_normal(priors.alpha_mean)} "
            f"and {_scale('SD', priors.alpha_sd)}",
        ]
    else:
        told = [f"theta normal with mean 0, and {_scale('its SD', priors.sigma_theta)}"]
        if description.slopes and priors.alpha:
            told.append(f"log alpha ~ {_normal(priors.alpha)}, with the first item's alpha at 1")
    offset = bool(description.ndim) and description.interaction == "distance"
    net = "beta" + " net of gamma times the item's mean distance" * offset
    if priors.beta:
        told.append(
            f"each {'threshold' if len(design.cut_item) else 'beta'} ~ {_normal(priors.beta)}"
        )
    else:
        if design.discrete.any():
            told.append(
                f"{net} normal, with mean ~ {_normal(priors.beta_mean)} "
                f"and {_scale('SD', priors.beta_sd)}"
            )
        if not design.discrete.all():
            told.append(f"for continuous items, {net} ~ {_normal((0, priors.beta_sd))}")
        told += [f"log gaps between graded thresholds ~ {_normal(priors.gap)}"] * ("gap" in fit)
        told += [f"gaps between partial credit thresholds ~ {_normal(priors.step)}"] * (
            "step" in fit
        )
    if "sigma" in fit and isinstance(priors.sigma, tuple):
        told.append(_scale("the residual SD", priors.sigma))
    elif "sigma" in fit:
        told.append(
            f"the residual SD over the item's SD log-normal, with median {priors.sigma:g} and "
            f"log SD {SIGMA_LOG_SD}"
        )
    if description.ndim:
        spike = f"with probability {priors.slab_weight:g}, and otherwise {_normal(priors.spike)}"
        told += [
            "standard normal positions",
            {
                "lognormal": f"log gamma ~ {_normal(priors.gamma)}",
                "spike_slab": f"log gamma ~ {_normal(priors.gamma)} {spike}",
            }.get(str(description.gamma), f"gamma fixed at {description.gamma}"),
        ]
    return told + _priors_of_parts(fit)


def _priors_of_parts(fit: Fit) -> list[str]:
    description = fit.description
    priors = fit.description.priors
    told = []
    units = "for an indicator's step or two SDs of a number"
    if "effect_raw" in fit:
        told.append(f"effects ~ {_normal((0, priors.effect))}, {units}")
    if "theta_slope_sd" in fit or any(name.endswith("_effect") for name in fit.names):
        told.append(f"effects that vary normal, with {_scale('SD', priors.effect_sd)}, {units}")
    if any(name.endswith("_correlation") for name in fit.names):
        told.append(f"correlations ~ LKJ({priors.correlation:g})")
    for name in ("guessing", "ceiling"):
        if (given := getattr(description, name)) == "estimated":
            mean = _normal(getattr(priors, f"{name}_mean"))
            told.append(
                f"logit {name} normal, with mean ~ {mean} and {_scale('SD', priors.asymptote_sd)}"
            )
        elif given:
            told.append(f"{name} fixed at {listing(f'{x:g}' for x in sorted(set(given)))}")
    return told


def _about_modes(fit: Fit) -> list[str]:
    if not (search := fit.record.get("search")):
        return []
    told = [
        f"We searched for modes of the map from {search['starts']} starts, and weighed them by "
        "bridge sampling (Meng & Wong, 1996) with the persons integrated out."
    ]
    if fit.record["method"] == "nuts":
        told.append(
            "Between iterations, further steps with the persons integrated out aided mixing."
        )
    if fit.n_modes > 1:
        told += [*fit.about_modes, "Each had its own chains, and the tables describe the heaviest."]
    return told


def _about_evidence(fit: Fit) -> str:
    if "evidence" not in fit.idata.children:
        return ""
    if "level" in fit.idata["evidence"]:
        return "The Bayes factor against gamma = 0 came from the same bridge sampling."
    return "The Bayes factor against gamma = 0 came from path sampling (Gelman & Meng, 1998)."


def methods(fit: Fit, axes_chosen: bool) -> tuple[str, list[str]]:
    """Describe how a fit was made, and list the references that the description cites."""
    description = fit.description
    record = fit.record
    versions = fit.record["versions"]
    persons, items = fit.data.shape
    kind = "item response model"
    if description.ndim:
        kind = f"latent space {kind} (Jeon et al., 2021) with a {description.ndim}-dimensional map"
    preset = [f" (the {name} preset)" for name, p in PRESETS.items() if p == description.priors]
    sizes = fit.idata["posterior"].sizes
    turned = fit.data.recoded.get("reverse", {})
    sentences = [
        f"We fitted a {_COUNTS[description.name[-3]]}-parameter {kind} to "
        f"{len(fit.data.value):,} answers of {persons:,} persons to {items:,} items "
        f"({'; '.join(description.equations)}).",
        "The number of axes was chosen by how well each predicted new persons."
        if axes_chosen
        else "",
        f"The traits were {listing(fit.traits, 30)}." * bool(fit.traits),
        f"Answers to {listing(turned, 30)} were reverse-scored." * bool(turned),
        "Missing answers were left out of the likelihood, which assumes they are missing at random."
        * bool(fit.data.missing_share),
        f"The priors{''.join(preset)} were: {'; '.join(_priors(fit))}.",
        "The analyst then changed the model, which this paragraph does not describe."
        * record["altered"],
        f"We ran {sizes['chain']} chains of {_SAMPLERS[record['method']]} with "
        f"{record['tune']} warm-up iterations, and kept {sizes['draw']:,} draws of each"
        + f" (one iteration in {record['thin']})" * (record["thin"] > 1)
        + f", with random seed {record['seed']}.",
        *_about_modes(fit),
        _about_evidence(fit),
        "Positions were aligned by one Procrustes rotation for each draw." * record["aligned"],
        f"By rank-normalised R-hat and effective sample size (Vehtari et al., 2021), the fit "
        f"{'converged' if record['converged'] else 'did not converge'}.",
        f"The software was lsirm_pymc {versions['lsirm_pymc']}, with PyMC {versions['pymc']} "
        f"(Abril-Pla et al., 2023), nutpie {versions['nutpie']} and ArviZ {versions['arviz']}.",
    ]
    text = " ".join(filter(None, sentences))
    return text, sorted(full for cited, full in REFERENCES.items() if cited in text)
