"""The works that a methods paragraph cites, besides those of the models."""

from lsirm_pymc.models.description import Source

NUTS = Source(
    "Hoffman & Gelman, 2014",
    "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler. Journal of Machine Learning "
    "Research, 15, 1593-1623.",
)
LANGEVIN = Source(
    "Leimkuhler & Matthews, 2013",
    "Leimkuhler, B., & Matthews, C. (2013). Rational construction of stochastic numerical methods "
    "for molecular sampling. Applied Mathematics Research eXpress, 2013, 34-56.",
)
PYMC = Source(
    "Abril-Pla et al., 2023",
    "Abril-Pla, O., et al. (2023). PyMC: A modern, and comprehensive probabilistic programming "
    "framework in Python. PeerJ Computer Science, 9, e1516.",
)
PATH_SAMPLING = Source(
    "Gelman & Meng, 1998",
    "Gelman, A., & Meng, X.-L. (1998). Simulating normalizing constants: From importance sampling "
    "to bridge sampling to path sampling. Statistical Science, 13, 163-185.",
)
BRIDGE_SAMPLING = Source(
    "Meng & Wong, 1996",
    "Meng, X.-L., & Wong, W. H. (1996). Simulating ratios of normalizing constants via a simple "
    "identity: A theoretical exploration. Statistica Sinica, 6, 831-860.",
)
AIS = Source(
    "Neal, 2001",
    "Neal, R. M. (2001). Annealed importance sampling. Statistics and Computing, 11, 125-139.",
)
RHAT = Source(
    "Vehtari et al., 2021",
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & B\u00fcrkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: An improved R-hat for assessing convergence of "
    "MCMC. Bayesian Analysis, 16, 667-718.",
)
SKIPS = Source(
    "Holman & Glas, 2005",
    "Holman, R., & Glas, C. A. W. (2005). Modelling non-ignorable missing-data mechanisms with "
    "item response theory models. British Journal of Mathematical and Statistical Psychology, 58, "
    "1-17.",
)
LOO = Source(
    "Vehtari et al., 2017",
    "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using "
    "leave-one-out cross-validation and WAIC. Statistics and Computing, 27, 1413-1432.",
)
Q3 = Source(
    "Yen, 1984",
    "Yen, W. M. (1984). Effects of local item dependence on the fit and equating performance of "
    "the three-parameter logistic model. Applied Psychological Measurement, 8, 125-145.",
)
GRADED = Source(
    "Samejima, 1969",
    "Samejima, F. (1969). Estimation of latent ability using a response pattern of graded scores. "
    "Psychometrika Monograph, 17.",
)
PARTIAL_CREDIT = Source(
    "Masters, 1982",
    "Masters, G. N. (1982). A Rasch model for partial credit scoring. Psychometrika, 47, 149-174.",
)
