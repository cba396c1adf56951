"""Processor time of a default spike-and-slab fit of 700 x 20, against a log-normal one."""

from functools import partial

from common import quiet_fit, timed

import lsirm_pymc as lp
from lsirm_pymc.inference.compile.items import ItemTarget

if __name__ == "__main__":
    for gamma in (0.0, 0.6, 1.5):
        data = lp.simulate("lsirm2pl", n_persons=700, n_items=20, gamma=gamma, random_seed=1).data
        seconds = {}
        for prior in ("lognormal", "spike_slab"):
            model = lp.lsirm2pl(data, gamma=prior)
            _ = ItemTarget(model).density  # compiling is no part of the comparison
            idata, seconds[prior] = timed(partial(quiet_fit, model, 1))
        print(
            f"gamma {gamma}: {seconds['spike_slab'] / seconds['lognormal']:.1f} times as long as "
            f"{seconds['lognormal']:.0f} s; error of the inclusion probability "
            f"{lp.evidence(idata).mcse:.3f}",
            flush=True,
        )
