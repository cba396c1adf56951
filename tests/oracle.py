"""The model's equations, written plainly and slowly, sharing nothing with the package."""

import math

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit, logsumexp


def cell(family, y, rest, beta, thresholds, scale=None):
    """The log likelihood of one response, where `rest` is eta without beta."""
    if family == "binary":
        return log_expit(rest + beta) if y else log_expit(-rest - beta)
    if family == "bounded":
        chance = scale[0] + (scale[1] - scale[0]) * expit(rest + beta)
        return math.log(chance if y else 1 - chance)
    if family == "continuous":
        centre, sigma = scale
        return stats.norm.logpdf(y, centre + sigma * math.sqrt(3) / math.pi * (rest + beta), sigma)
    if family == "count":
        size, log_odds = 1 / scale, rest + beta + math.log(scale)
        ways = math.fsum(math.log((size + k) / (k + 1)) for k in range(int(y)))
        return ways + y * log_expit(log_odds) + size * log_expit(-log_odds)
    if family == "log_speed":
        normal = stats.norm(rest + beta, scale[0])
        return normal.logpdf(y) if y > scale[1] else normal.logcdf(scale[1])
    y = int(y)
    if family == "partial_credit":
        logits = np.concatenate([[0], np.cumsum(rest + thresholds)])
        return logits[y] - logsumexp(logits)
    edges = np.concatenate([[np.inf], rest + thresholds, [-np.inf]])
    # Subtract in whichever tail keeps the digits.
    large, small = (
        (edges[y], edges[y + 1]) if edges[y : y + 2].sum() < 0 else (-edges[y + 1], -edges[y])
    )
    return log_expit(large) + math.log(-math.expm1(log_expit(small) - log_expit(large)))


def without_beta(
    j, i, values, loadings=None, person_covariates=None, item_covariates=None, inner=False
):
    rest = values["theta"][j] if loadings is None else values["theta"][j] @ loadings[i]
    rest = rest * (values["alpha"][i] if "alpha" in values else 1)
    if "z" in values:
        z, w = values["z"][j], values["w"][i]
        rest += values["gamma"] * (z @ w if inner else -math.dist(z, w))
    if person_covariates is not None:
        rest += person_covariates[j] @ values["item_effects"][i]
    if item_covariates is not None:
        rest += values["person_effects"][j] @ item_covariates[i]
    return rest + (values["extra"][j, i] if "extra" in values else 0)


def pointwise(data, families, values, table=None, persons=None, **structure):
    """The log likelihood of each observed cell of the items that vary, by item and then person."""
    table = data.to_array() if table is None else table
    result, cut, continuous = [], 0, 0
    counts = [i for i, x in enumerate(families) if x == "count" and len(data.levels[i]) > 1]
    for i, (family, levels) in enumerate(zip(families, data.levels, strict=True)):
        if len(levels) < 2:
            continue
        thresholds = scale = None
        if family in ("graded", "partial_credit"):
            thresholds, cut = (
                values["threshold"][cut : cut + len(levels) - 1],
                cut + len(levels) - 1,
            )
        if family == "continuous":
            scale, continuous = (
                (np.nanmean(table[:, i]), values["sigma"][continuous]),
                continuous + 1,
            )
        if family == "count":
            scale = values["dispersion"][counts.index(i)]
        if family == "log_speed":
            scale = values["residual_sd"][i], values["floor"][i]
        if family == "bounded":
            scale = values["guessing"][i], values["ceiling"][i] if "ceiling" in values else 1
        for j in range(len(table)) if persons is None else persons:
            if np.isnan(table[j, i]):
                continue
            rest = without_beta(j, i, values, **structure)
            as_given = family in ("continuous", "count", "log_speed")
            y = table[j, i] if as_given else list(levels).index(table[j, i])
            result.append(cell(family, y, rest, values["beta"][i], thresholds, scale))
    return np.array(result)


def one_draw(idata, chain=0, draw=3):
    posterior = idata["posterior"].to_dataset().isel(chain=chain, draw=draw)
    return {name: posterior[name].values for name in posterior}
