"""Published prices of products whose simulation has no time-step bias."""

import math

import numpy as np
import pytest
from support import load_data

import nablajit as nabla

PUBLISHED = load_data("published_values.json")


def step(spot, terms, time, z):
    return spot * np.exp(
        (terms["r"] - terms["q"] - terms["sigma"] ** 2 / 2) * time + terms["sigma"] * np.sqrt(time) * z
    )


def vanilla(level, strike, terms):
    return max(level - strike if terms.get("type", "call") == "call" else strike - level, 0)


def final_spot(terms):
    return step(terms["S0"], terms, terms["T"], nabla.normal())


def final_spots(terms):
    count = len(terms["S0"])
    factor = np.linalg.cholesky(terms["corr"] + (1 - terms["corr"]) * np.eye(count))
    return step(terms["S0"], terms, terms["T"], factor @ nabla.normal(count))


def fixings(terms, count):
    path = [terms["S0"]]
    for _ in range(count):
        path.append(step(path[-1], terms, terms["T"] / count, nabla.normal()))
    return np.array(path)


def forward_start(terms):
    reset = step(terms["S0"], terms, terms["t_reset"], nabla.normal())
    return vanilla(step(reset, terms, terms["T"] - terms["t_reset"], nabla.normal()), terms["moneyness"] * reset, terms)


def discrete_knock_out(terms):
    spot = terms["S0"]
    for _ in range(terms["m"]):
        spot = step(spot, terms, terms["T"] / terms["m"], nabla.normal())
        if spot <= terms["H"]:
            return 0
    return vanilla(spot, terms["K"], terms)


def continuous_knock_in(terms):
    spot = final_spot(terms)
    distances = math.log(terms["S0"] / terms["H"]) * math.log(spot / terms["H"])
    return vanilla(spot, terms["K"], terms) * math.exp(-2 * max(distances, 0) / (terms["sigma"] ** 2 * terms["T"]))


def merton(terms):
    jumps = nabla.poisson(terms["lam"] * terms["T"])
    variance = terms["sigma"] ** 2 * (
        terms["T"] * (1 - terms["jump_share"]) + jumps * terms["jump_share"] / terms["lam"]
    )
    spot = terms["S0"] * math.exp(
        (terms["r"] - terms["q"]) * terms["T"] - variance / 2 + math.sqrt(variance) * nabla.normal()
    )
    return vanilla(spot, terms["K"], terms)


def asset_put(terms):
    spot = final_spot(terms)
    return spot if spot < terms["K"] else 0


# id: (payout, the tolerance that the source states)
PRODUCTS = {
    "bs_greeks_haug": (lambda terms: vanilla(final_spot(terms), terms["K"], terms), 5e-5),
    "digital_cash_put": (lambda terms: terms["cash"] * (final_spot(terms) < terms["K"]), 1e-4),
    "digital_asset_put": (asset_put, 1e-4),
    "forward_start": (forward_start, 1e-4),
    "asian_geo_price_cs": (
        lambda terms: vanilla(np.exp(np.log(fixings(terms, terms["n"])[1:]).mean()), terms["K"], terms),
        1e-10,
    ),
    "asian_arith_fusai_meucci": (lambda terms: vanilla(fixings(terms, terms["n"]).mean(), terms["K"], terms), 2e-4),
    "barrier_discrete_bgk97": (discrete_knock_out, 1e-3),
    "barrier_cont_babsiri": (continuous_knock_in, 1e-5),
    "rainbow_two_asset": (
        lambda terms: vanilla((max if terms["on"] == "max" else min)(final_spots(terms)), terms["K"], terms),
        1e-4,
    ),
    "exchange_margrabe_greeks": (lambda terms: vanilla(*final_spots(terms), terms), 1e-3),
    "basket4_krekel": (lambda terms: vanilla(terms["w"] @ final_spots(terms), terms["K"], terms), 0),
    "merton_jump_haug": (merton, 0.01),
}
# name: (input, sign, index)
GREEKS = {
    "delta": ("S0", 1, ()),
    "delta1": ("S0", 1, 0),
    "delta2": ("S0", 1, 1),
    "vega": ("sigma", 1, ()),
    "theta": ("T", -1, ()),
    "rho": ("r", 1, ()),
    "dividend_rho": ("q", 1, ()),
}


@nabla.jit(paths=2_000_000, pathwise=True)
def price(payout, terms):
    return math.exp(-terms["r"] * terms["T"]) * payout(terms)


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.quick(name=["barrier_discrete_bgk97", "barrier_cont_babsiri"])
def test_published_value(name, fast_target):
    (payout, tolerance), entry = PRODUCTS[name], PUBLISHED[name]
    for case in (entry, *entry["variants"]):
        terms = {
            key: np.array(x) if isinstance(x, list) else x for key, x in (entry["params"] | case["params"]).items()
        }
        result = price(payout, terms, target=fast_target)
        found = {"price": (result.value, result.stderr)}
        for greek, (source, sign, index) in GREEKS.items() if "barrier" not in name else ():
            if greek in case["expected"]:
                tables = (result.greeks, result.greeks_stderr)
                value, error = (np.asarray(table["terms"][source])[index] for table in tables)
                found[greek] = sign * value, error
        compared = found.keys() & case["expected"].keys()
        assert compared
        for key in compared:
            assert abs(found[key][0] - case["expected"][key]) <= 4 * found[key][1] + tolerance, (key, terms)
