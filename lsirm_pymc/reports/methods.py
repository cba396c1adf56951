"""The methods paragraph, and its references."""

from collections.abc import Iterator
from typing import NamedTuple

import xarray as xr

from lsirm_pymc.core.priors import PRESETS
from lsirm_pymc.data.marks import reversed_items
from lsirm_pymc.data.networks.network import Network
from lsirm_pymc.data.responses import Responses
from lsirm_pymc.errors import listing
from lsirm_pymc.inference.diagnosis import Diagnosis, diagnose
from lsirm_pymc.models.description import Source
from lsirm_pymc.models.registry import MODELS
from lsirm_pymc.reports import sources
from lsirm_pymc.reports.design_text import in_words, on_groups_and_waves, on_items
from lsirm_pymc.results.fit import Fit
from lsirm_pymc.results.intervals import CI_PROB
from lsirm_pymc.results.items.fit import ItemFit
from lsirm_pymc.results.networks.fit import NetworkFit
from lsirm_pymc.results.opening import open_fit
from lsirm_pymc.stats.compare.findings import Findings, findings
from lsirm_pymc.stats.compare.saved import saved_analysis
from lsirm_pymc.stats.exam.review import Review
from lsirm_pymc.stats.maps.clusters import Clusters

_ORIGINS = {
    "changed": "The analyst then changed the model, which this paragraph does not describe.",
    "by_hand": "The analyst wrote the model in PyMC.",
    "joint_part": "It was fitted jointly with a model of other data on the same persons.",
}


class Steps(NamedTuple):
    """What was done with a fit, if anything."""

    diagnosis: Diagnosis
    findings: Findings | None
    clusters: Clusters | str | None
    review: Review | None
    checked: bool


class Methods:
    """How a fit was made: a `paragraph`, and the `references` that it cites."""

    def __init__(self, fit: Fit, steps: Steps) -> None:
        self._fit = fit
        self._steps = steps
        self._cited: set[Source] = set()
        sentences = [self._model()]
        if steps.findings and steps.findings.axes:
            sentences.append(
                "The number of axes was chosen by how well each predicted new persons."
            )
        sentences += [*self._data(), *self._priors(), self._sampler(), *self._accuracy()]
        sentences += [*self._modes(), *self._evidence(), *self._alignment(), self._convergence()]
        sentences += [*self._comparison(), *self._clusters(), *self._checks(), self._software()]
        self.paragraph = " ".join(sentences)
        self.references = sorted(source.reference for source in self._cited)

    def _cite(self, source: Source) -> str:
        self._cited.add(source)
        return f"({source.citation})"

    def _model(self) -> str:
        fit = self._fit
        description = fit.description
        model = description.title
        if description.source:
            model += f" {self._cite(description.source)}"
        form = description.network or description.items
        if form and form.ndim:
            model += f" with a {form.ndim}-dimensional map"
        data = " and ".join(map(_size_of, fit.sources))
        if isinstance(fit, ItemFit) and (everyone := fit.everyone):
            answers = everyone.item_answers
            data = _size_of_table(answers.sum(), len(everyone.tallies), len(answers))
        return f"We fitted the {model} to {data} ({'; '.join(description.equations)})."

    def _data(self) -> Iterator[str]:
        description = self._fit.description
        if isinstance(self._fit, ItemFit) and self._fit.traits:
            yield f"The traits were {listing(self._fit.traits, 30)}."
        if isinstance(self._fit, ItemFit):
            yield from on_items(self._fit, self._cite)
            yield from on_groups_and_waves(self._fit)
            yield from self._times_and_skips(self._fit)
        for source in self._fit.sources:
            if isinstance(source, Responses) and reversed_items(source):
                yield f"Answers to {listing(reversed_items(source), 30)} were reverse-scored."
            if source.missing_share:
                what = "answers" if isinstance(source, Responses) else "ties"
                missing = "Any other missing" if self._explains_gaps() else "Missing"
                yield (
                    f"{missing} {what} were left out of the likelihood, which assumes they are "
                    "missing at random."
                )
        if description.pseudo:
            yield "The likelihood is a pseudo-likelihood, which uses each answer more than once."
        if isinstance(self._fit, NetworkFit):
            yield from self._fit.model.methods

    def _explains_gaps(self) -> bool:
        form = self._fit.description.items
        return form is not None and (form.times or form.omissions != "ignore")

    def _times_and_skips(self, fit: ItemFit) -> Iterator[str]:
        if fit.has_time_outs:
            yield "Times at the limit were taken as censored, and their answers were left out."
        skips = f"The {fit.data.n_skipped:,} skipped items"
        if fit.form.omissions == "model":
            yield (
                f"{skips} were modelled by a propensity to answer that correlates with the "
                f"ability {self._cite(sources.SKIPS)}."
            )
        elif fit.data.n_skipped:
            yield f"{skips} were {'scored wrong' if fit.form.omissions == 'wrong' else 'ignored'}."

    def _priors(self) -> Iterator[str]:
        description = self._fit.description
        form = description.network or description.items
        presets = [name for name, priors in PRESETS.items() if form and priors == form.priors]
        preset = f" (the {presets[0]} preset)" if presets else ""
        if priors := self._fit.prior_text():
            yield f"The priors{preset} were: {'; '.join(priors)}."
        if description.origin in _ORIGINS:
            yield _ORIGINS[description.origin]

    def _sampler(self) -> str:
        record = self._fit.record
        sizes = self._fit.idata["posterior"].sizes
        if record.accuracy:
            sampler = (
                "Hamiltonian Monte Carlo on the priors times an approximation to the likelihood, "
                "in which the persons were integrated out,"
            )
        elif record.approximate:
            cited = self._cite(sources.LANGEVIN)
            sampler = f"unadjusted Langevin dynamics {cited}, which gives an approximate posterior,"
        elif isinstance(self._fit, NetworkFit) and self._fit.model.sampler:
            sampler = self._fit.model.sampler
        else:
            sampler = f"the No-U-Turn sampler {self._cite(sources.NUTS)}"
        thinning = f" (one iteration in {record.thin})" if record.thin > 1 else ""
        return (
            f"We ran {sizes['chain']} chains of {sampler} with {record.tune} warm-up iterations, "
            f"and kept {sizes['draw']:,} draws of each{thinning}, with random seed {record.seed}."
        )

    def _accuracy(self) -> Iterator[str]:
        if accuracy := self._fit.record.accuracy:
            yield accuracy.sentence
            yield "Each person's posterior was summarised by its mean and covariance."

    def _modes(self) -> Iterator[str]:
        fit = self._fit
        if fit.record.search is None:
            return
        searched = f"We searched for modes of the map from {fit.record.search.starts} starts"
        if isinstance(fit, ItemFit):
            cited = self._cite(sources.BRIDGE_SAMPLING)
            yield (
                f"{searched}, and weighed them by bridge sampling {cited} "
                "with the persons integrated out."
            )
        else:
            cited = self._cite(sources.AIS)
            yield f"{searched}, and weighed them by annealed importance sampling {cited}."
        if isinstance(fit, ItemFit) and not (fit.approximate or fit.form.waves):
            yield "Between iterations, further steps with the persons integrated out aided mixing."
        if fit.n_modes > 1:
            yield from fit.about_modes
            yield "Each had its own chains, and the tables describe the heaviest."

    def _evidence(self) -> Iterator[str]:
        idata = self._fit.idata
        if "evidence" not in idata.children:
            return
        method = "the same bridge sampling"
        if "level" not in idata["evidence"] and "peak" not in idata["evidence"]:
            method = f"path sampling {self._cite(sources.PATH_SAMPLING)}"
        yield f"The Bayes factor against gamma = 0 came from {method}."

    def _alignment(self) -> Iterator[str]:
        if not self._fit.record.aligned:
            return
        if isinstance(self._fit, ItemFit):
            yield "Positions were aligned by one Procrustes rotation for each draw."
        else:
            yield "The draws were aligned by changes that leave their likelihood alone."

    def _convergence(self) -> str:
        cited = self._cite(sources.RHAT)
        found = self._steps.diagnosis
        return (
            f"By rank-normalised R-hat and effective sample size {cited}, the fit "
            f"{'converged' if found.ok else 'did not converge'} ({found.figures}). Estimates are "
            f"given with {CI_PROB:.0%} credible intervals."
        )

    def _comparison(self) -> Iterator[str]:
        found = self._steps.findings
        if found and "guessing" in saved_analysis(self._fit.idata):
            yield "We tested whether guessing improved the prediction of new persons."
        if found and found.comparison is not None:
            how = found.compared_how.removeprefix("How ")
            models = in_words([self._title_of(name) for name in found.comparison.index])
            yield f"We compared {models} by how {how}, on the log scale {self._cite(sources.LOO)}."

    def _title_of(self, name: str) -> str:
        if name == self._fit.description.name:
            return "this model"
        return f"the {MODELS[name].title}" if name in MODELS else name

    def _clusters(self) -> Iterator[str]:
        if isinstance(self._steps.clusters, Clusters):
            yield (
                "We looked for clusters of items by spectral clustering, chose their number by the "
                "silhouette, and tested them against one normal cloud."
            )

    def _checks(self) -> Iterator[str]:
        review = self._steps.review
        if self._steps.checked:
            yield "We checked the model against data simulated from its posterior."
        if review is None:
            return
        if review.fit.data.choices is not None:
            yield "We checked each key by the correlations of the options with the rest score."
        yield "Reliability was computed from the posterior draws."
        if review.item_fit is not None:
            yield "We checked the fit of each item, also by infit and outfit, and of the persons."
        if review.dependence is not None:
            model = "under the map" if review.is_net_of_map else "without a map"
            cited = self._cite(sources.Q3)
            yield f"We judged local dependence by residual correlations {model} {cited}."
            if "speededness" in review.dependence.checks.index:
                yield "To test for speededness, we set those of the last items against the first."

    def _software(self) -> str:
        versions = self._fit.record.versions
        cited = self._cite(sources.PYMC)
        return (
            f"The software was lsirm_pymc {versions['lsirm_pymc']}, with PyMC {versions['pymc']} "
            f"{cited}, nutpie {versions['nutpie']} and ArviZ {versions['arviz']}."
        )


def _size_of_table(answers: int, persons: int, items: int) -> str:
    return f"{answers:,} answers of {persons:,} persons to {items:,} items"


def _size_of(source: Responses | Network) -> str:
    persons = len(source.persons)
    if isinstance(source, Responses):
        size = _size_of_table(len(source.value), len(source.respondents[1]), len(source.items))
        return f"{size} at {len(source.waves)} waves" if len(source.waves) > 1 else size
    if source.layered:
        names = listing(source.layer_names, 30)
        return f"{len(source.layers)} {source.layered}s of ties ({names}) among {persons:,} persons"
    return f"{'a directed' if source.directed else 'an undirected'} network of {persons:,} persons"


def methods_paragraph(idata: xr.DataTree) -> str:
    """Write how a fit was made, as text for a paper, with its references below.

    The paragraph of `report` adds the checks and clusters which that page shows.

    Parameters
    ----------
    idata : DataTree

    Returns
    -------
    str

    Examples
    --------
    >>> print(lp.methods_paragraph(idata))
    """
    fit = open_fit(idata)
    found = findings(idata) if isinstance(fit, ItemFit) else None
    methods = Methods(fit, Steps(diagnose(idata), found, clusters=None, review=None, checked=False))
    return "\n\n".join([methods.paragraph, *methods.references])
