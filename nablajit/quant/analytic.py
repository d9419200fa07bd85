"""Closed forms, with the arguments of the products that they price.

All but Heston's are in the payoff language, so `nabla.jit(analytic.barrier)` gives exact Greeks.
"""

import math

import nablajit as nabla

from .checks import require_choice, require_positive, side_of, sign_of
from .equity import EquityMarket, EquityModel, require_setting
from .fourier import heston_call
from .heston import Heston
from .hull_white import HullWhite, decayed_time
from .models import SABR, BlackScholes, Merton

__all__ = ["barrier", "bond_option", "digital", "european", "geometric_asian", "lookback", "sabr_vol"]


def european(model: EquityModel, market: EquityMarket, strike: float, maturity: float, *, kind: str = "call") -> float:
    """Under Black-Scholes, Merton or Heston."""
    require_setting(model, market, maturity)
    require_positive("strike", strike)
    sign = sign_of(kind)
    forward = market.forward(maturity)
    if isinstance(model, BlackScholes):
        value = _black(sign, forward, strike, model.vol * math.sqrt(maturity))
    elif isinstance(model, Merton):
        value = _merton(model, sign, forward, strike, maturity)
    elif isinstance(model, Heston):
        value = max(heston_call(model, forward, strike, maturity) - (0 if sign > 0 else forward - strike), 0.0)
    else:
        raise TypeError("this closed form needs BlackScholes, Merton or Heston. For SABR, see sabr_vol.")
    return market.discount(maturity) * value


def digital(
    model: BlackScholes, market: EquityMarket, strike: float, maturity: float, *, kind: str = "call", pays: str = "cash"
) -> float:
    require_choice("pays", pays, ("cash", "asset"))
    require_positive("strike", strike)
    deviation = _deviation(model, market, maturity)
    asset, cash = _digitals(sign_of(kind), market.forward(maturity), strike, deviation)
    return market.discount(maturity) * (cash if pays == "cash" else asset)


def geometric_asian(
    model: BlackScholes, market: EquityMarket, strike: float, maturity: float, *, dates: int = 12, kind: str = "call"
) -> float:
    require_positive("strike", strike)
    require_positive("dates", dates)
    whole = _deviation(model, market, maturity) ** 2
    share = (1 + 1 / dates) / 2  # the mean date, over the maturity
    variance = whole * share * (2 + 1 / dates) / 3
    forward = market.forward(share * maturity) * math.exp((variance - share * whole) / 2)
    return market.discount(maturity) * _black(sign_of(kind), forward, strike, math.sqrt(variance))


def barrier(
    model: BlackScholes,
    market: EquityMarket,
    strike: float,
    maturity: float,
    *,
    level: float,
    knock: str,
    kind: str = "call",
) -> float:
    """Watched at all times. By reflection, a knock-out is its payout on the live side, less that of its image."""
    require_positive("strike", strike)
    require_positive("level", level)
    deviation = _deviation(model, market, maturity)
    sign = sign_of(kind)
    side, knocks_in = side_of(knock)
    forward = market.forward(maturity)
    ratio = level / market.spot

    def live_payout(forward: float) -> float:
        farther = side * max(side * strike, side * level)
        asset, cash = _digitals(side, forward, farther, deviation)
        if sign != side:  # it pays between the level and the strike
            all_asset, all_cash = _digitals(side, forward, level, deviation)
            asset = all_asset - asset
            cash = all_cash - cash
        return sign * (asset - strike * cash)

    out = 0.0
    if side * (market.spot - level) > 0:
        power = 2 * (market.rate - market.dividend) / model.vol**2 - 1
        out = live_payout(forward) - ratio**power * live_payout(forward * ratio**2)
    return market.discount(maturity) * (_black(sign, forward, strike, deviation) - out if knocks_in else out)


def lookback(
    model: BlackScholes, market: EquityMarket, strike: float | None, maturity: float, *, kind: str = "call"
) -> float:
    """Watched at all times, from today."""
    deviation = _deviation(model, market, maturity)
    forward = market.forward(maturity)
    if strike is None:
        side = -sign_of(kind)
        level = market.spot
        certain = side * (market.spot - forward)
    else:
        require_positive("strike", strike)
        side = sign_of(kind)
        level = side * max(side * strike, side * market.spot)
        certain = side * (level - strike)
    # What the extreme passes the level by is a European payout, and this premium.
    moneyness = math.log(market.spot / level)
    power = 2 * (market.rate - market.dividend) / model.vol**2
    centre = moneyness / deviation + deviation / 2

    def premium(power: float) -> float:
        shift = power * deviation / 2
        direct = math.exp(shift * deviation) * nabla.norm_cdf(side * (centre + shift))
        return float(side * (direct - math.exp(-power * moneyness) * nabla.norm_cdf(side * (centre - shift))) / power)

    gap = 1e-5 / deviation
    if abs(power) < gap:  # 0 / 0 with no drift, so take the line between two points nearby
        extra = (premium(gap) * (gap + power) + premium(-gap) * (gap - power)) / (2 * gap)
    else:
        extra = premium(power)
    return float(market.discount(maturity) * (certain + _black(side, forward, level, deviation) + market.spot * extra))


def sabr_vol(model: SABR, market: EquityMarket, strike: float, maturity: float) -> float:
    """The Black-Scholes vol by the expansion of Hagan, Kumar, Lesniewski and Woodward (2002): an approximation."""
    require_setting(model, market, maturity)
    if not isinstance(model, SABR):
        raise TypeError("this closed form needs SABR")
    require_positive("strike", strike)
    forward = market.forward(maturity)
    rho = model.rho
    nu = model.nu
    bend = 1 - model.beta
    moneyness = math.log(forward / strike)
    vol = model.alpha * math.pow(forward * strike, -bend / 2)
    z = nu / vol * moneyness
    if abs(z) < 1e-4:
        smile = 1 - rho * z / 2 + (2 - 3 * rho**2) * z**2 / 12
    else:
        smile = z / math.log((math.sqrt(1 - 2 * rho * z + z**2) + z - rho) / (1 - rho))
    ageing = (bend * vol) ** 2 / 24 + rho * model.beta * nu * vol / 4 + (2 - 3 * rho**2) * nu**2 / 24
    if ageing * maturity <= -1:
        raise ValueError("Hagan's expansion gives no positive vol at so long a maturity")
    return vol * smile * (1 + ageing * maturity) / (1 + (bend * moneyness) ** 2 / 24 + (bend * moneyness) ** 4 / 1920)


def bond_option(model: HullWhite, strike: float, maturity: float, bond_maturity: float, *, kind: str = "call") -> float:
    """An option that ends at `maturity`, on 1 paid at `bond_maturity`."""
    if not isinstance(model, HullWhite):
        raise TypeError("this closed form needs HullWhite")
    require_positive("strike", strike)
    require_positive("maturity", maturity)
    require_positive("bond_maturity - maturity", bond_maturity - maturity)
    today = model.start()
    discount: float = model.bond(today, maturity)
    duration = decayed_time(model.reversion, bond_maturity - maturity)
    deviation = model.vol * duration * math.sqrt(decayed_time(2 * model.reversion, maturity))
    return float(discount * _black(sign_of(kind), model.bond(today, bond_maturity) / discount, strike, deviation))


def _deviation(model: BlackScholes, market: EquityMarket, maturity: float) -> float:
    require_setting(model, market, maturity)
    if not isinstance(model, BlackScholes):
        raise TypeError("this closed form needs BlackScholes")
    return model.vol * math.sqrt(maturity)


def _digitals(side: int, forward: float, level: float, deviation: float) -> tuple[float, float]:
    """The means of a lognormal asset and of 1, each paid only on one side of a level."""
    distance = math.log(forward / level) / deviation
    asset = forward * float(nabla.norm_cdf(side * (distance + deviation / 2)))
    return asset, float(nabla.norm_cdf(side * (distance - deviation / 2)))


def _black(sign: int, forward: float, strike: float, deviation: float) -> float:
    asset, cash = _digitals(sign, forward, strike, deviation)
    return sign * (asset - strike * cash)


def _merton(model: Merton, sign: int, forward: float, strike: float, maturity: float) -> float:
    """Black's value for each number of jumps, weighted by its chance."""
    mean = model.intensity * maturity
    growth = model.jump_mean + model.jump_vol**2 / 2
    likely = mean * max(math.exp(growth), 1)
    if likely > 600:  # the chance of no jump would underflow
        raise ValueError("Merton's series cannot be summed for more than 600 expected jumps")
    chance = math.exp(-mean)
    total = 0.0
    for jumps in range(int(likely + 10 * math.sqrt(likely)) + 20):
        deviation = math.sqrt(model.vol**2 * maturity + jumps * model.jump_vol**2)
        given = forward * math.exp(jumps * growth - mean * math.expm1(growth))
        total += chance * _black(sign, given, strike, deviation)
        chance *= mean / (jumps + 1)
    return total
