"""How far each anchor item's easiness has moved since the earlier fit."""

import numpy as np
import pandas as pd
from scipy import stats

from lsirm_pymc.models.forms import Anchors
from lsirm_pymc.results.items.posterior import ItemPosterior

_LEVEL = 0.02  # for all anchors together; the median and the draws add some noise
_LARGE = 0.3  # logits
_LEAST_LEARNED = 0.05  # the share of the earlier variance that new answers take away


def anchor_drift(fit: ItemPosterior, anchors: Anchors) -> pd.DataFrame:
    """Tabulate each anchor's ``drift`` against the median anchor's, and whether it has ``drifted``.

    The posterior is a weighted mean of the earlier one and of what the new answers say. So the
    latter follows from how far the mean has moved, and by how much the variance has fallen.
    """
    at = [k for k, name in enumerate(anchors.variables) if name == "beta_net"]
    items = pd.Index([anchors.labels[k][0] for k in at])
    centring = np.eye(len(at)) - 1 / len(at)
    before = (centring @ np.array(anchors.covariance)[np.ix_(at, at)] @ centring).diagonal()
    easiness = fit["beta_net"][:, fit.data.items.get_indexer(items)]
    moved = (easiness - np.array(anchors.mean)[at]) @ centring
    learned = np.maximum(1 - moved.var(axis=0) / before, _LEAST_LEARNED)
    drift = moved.mean(axis=0) / learned
    drift -= np.median(drift)
    is_clear = np.abs(drift) > stats.norm.isf(_LEVEL / 2 / len(at)) * np.sqrt(before / learned)
    return pd.DataFrame({"drift": drift, "drifted": is_clear & (np.abs(drift) > _LARGE)}, items)
