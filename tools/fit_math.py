"""Derives the constants of Tegula's maths functions. Needs mpmath.

    python tools/fit_math.py > crates/tegula-ir/src/scalar/math/coefficients.rs && cargo fmt

Each polynomial is the weighted minimax fit, by the Remez exchange on a Chebyshev grid. The weight turns the
polynomial's error into the relative error of the whole function. Coefficients are rounded one at a time, from
the constant term up, and the rest are fitted again to make up for it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mpmath import mp

Real = Any
Function = Callable[[Real], Real]

GRID_POINTS = 400
SINGLE, DOUBLE = 24, 53
mp.prec = 200


@dataclass
class Problem:
    """Approximate `target` from `low` to `high`, keeping `weight` times the error small."""

    target: Function
    weight: Function
    low: Real
    high: Real

    def sample(self) -> list[tuple[Real, Real, Real]]:
        middle, radius = (self.low + self.high) / 2, (self.high - self.low) / 2
        points = (middle - radius * mp.cospi((k + 0.5) / GRID_POINTS) for k in range(GRID_POINTS))
        return [(x, self.target(x), abs(self.weight(x))) for x in points]


def horner(coefficients: Sequence[Real], x: Real) -> Real:
    return mp.polyval(coefficients[::-1], x)


def rounded(x: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +x


def alternating_peaks(errors: list[Real], level: Real, count: int) -> list[int]:
    large = (k for k, error in enumerate(errors) if abs(error) >= level)
    runs = groupby(large, key=lambda k: errors[k] > 0)
    peaks = [max(run, key=lambda k: abs(errors[k])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(
    samples: list[tuple[Real, Real, Real]], terms: int, poles: int = 0
) -> tuple[list[Real], list[Real], Real]:
    """The best P / Q and its error, where P has `terms` coefficients, Q has degree `poles` and Q(0) is 1."""
    count = terms + poles + 1
    peaks = [(2 * k + 1) * len(samples) // (2 * count) for k in range(count)]
    denominator = [mp.one]
    for _ in range(50):
        rows = [
            [x**power for power in range(terms)]
            + [-y * x ** (power + 1) for power in range(poles)]
            + [(-1) ** k * horner(denominator, x) / weight]
            for k, (x, y, weight) in enumerate(samples[peak] for peak in peaks)
        ]
        *solution, level = mp.lu_solve(rows, [samples[peak][1] for peak in peaks])
        numerator, denominator = solution[:terms], [mp.one, *solution[terms:]]
        errors = [weight * (horner(numerator, x) / horner(denominator, x) - y) for x, y, weight in samples]
        worst = max(map(abs, errors))
        if worst < 1.01 * abs(level):
            return numerator, denominator, worst
        peaks = alternating_peaks(errors, 0.999 * min(abs(errors[peak]) for peak in peaks), count)
    raise ArithmeticError("the exchange did not converge")


def fit(problem: Problem, terms: int, bits: int) -> tuple[list[Real], Real]:
    samples = problem.sample()
    coefficients = []
    for remaining in range(terms, 0, -1):
        first = rounded(remez(samples, remaining)[0][0], bits)
        coefficients.append(first)
        samples = [(x, (y - first) / x, weight * abs(x)) for x, y, weight in samples]
    return coefficients, max(abs(y * weight) for _, y, weight in samples)


def literals(values: Sequence[Real]) -> str:
    return "[" + ", ".join(repr(float(value)) for value in values) + "]"


def emit_slice(name: str, meaning: str, coefficients: Sequence[Real], error: Real) -> None:
    print(f"\n/// {meaning} Error {float(error):.1e}.")
    print(f"pub(super) const {name}: &[f64] = &{literals(coefficients)};")


def emit_series(name: str, meaning: str, problem: Problem, single_terms: int, double_terms: int) -> None:
    single, single_error = fit(problem, single_terms, SINGLE)
    double, double_error = fit(problem, double_terms, DOUBLE)
    print(f"\n/// {meaning} Errors {float(single_error):.1e} and {float(double_error):.1e}.")
    print(f"pub(super) const {name}: Series = Series {{")
    print(f"single: &{literals(single)}, double: &{literals(double)} }};")


def split(x: Real) -> list[Real]:
    return [rounded(x, DOUBLE), x - rounded(x, DOUBLE)]


def exponentials() -> None:
    reach = mp.ln2 / 2 * 1.001

    def curve(r: Real) -> Real:
        return (mp.expm1(r) - r) / r**2

    problem = Problem(curve, lambda r: r**2 / mp.exp(r), -reach, reach)
    emit_series("EXP", "`e^r = 1 + r + r²·P(r)`.", problem, 5, 10)
    problem = Problem(curve, lambda r: r**2 / mp.expm1(r), -reach, reach)
    emit_series("EXP_M1", "`e^r − 1 = r + r²·P(r)`.", problem, 5, 11)
    problem = Problem(lambda r: mp.expm1(-r) / r, lambda r: r * mp.exp(r), -reach, reach)
    emit_series("SIGMOID", "`e^−r = 1 + r·P(r)`.", problem, 5, 11)
    problem = Problem(lambda r: mp.expm1(-2 * r) / r, lambda r: r / mp.expm1(-2 * r), -reach / 2, reach / 2)
    emit_series("TANH", "`e^−2r − 1 = r·P(r)`.", problem, 6, 12)

    def binary(low: Real) -> Problem:
        return Problem(lambda r: (2**r - 1) / r, lambda r: r / 2**r, low, low + 1)

    emit_series("EXP2", "`2^r = 1 + r·P(r)` for `|r| ≤ ½`.", binary(-mp.one / 2), 6, 11)
    emit_slice("EXP2_APPROX", "`2^r = 1 + r·P(r)` for `0 ≤ r ≤ 1`.", *fit(binary(mp.zero), 5, SINGLE))


def logarithms() -> None:
    reach = (3 - 2 * mp.sqrt(2)) ** 2 * 1.001

    def curve(z: Real) -> Real:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    problem = Problem(curve, lambda z: z / 2, mp.zero, reach)
    emit_series("LN", "`2·atanh(s) = 2s + s³·P(s²)`.", problem, 3, 7)
    problem = Problem(lambda z: (curve(z) - mp.mpf(2) / 3) / z, lambda z: z**2 / 2, mp.zero, reach)
    emit_series("LN_EXTENDED", "`2·atanh(s) = 2s + ⅔s³ + s⁵·P(s²)`.", problem, 3, 8)
    for name, value in [("LN_2", mp.ln2), ("LOG2_E", 1 / mp.ln2), ("TWO_THIRDS", mp.mpf(2) / 3)]:
        print(f"\npub(super) const {name}_PARTS: [f64; 2] = {literals(split(value))};")


def emit_odd_ratio(
    name: str, function: Function, slope: float, reach: float, degrees: tuple[int, int]
) -> None:
    def curve(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    problem = Problem(lambda z: curve(z) - slope, lambda z: 1 / curve(z), mp.zero, mp.mpf(reach) ** 2)
    numerator, denominator, error = remez(problem.sample(), degrees[0] + 1, degrees[1])
    linear = f"{slope}·x + " if slope else ""
    for part, letter, coefficients in [("NUMERATOR", "P", numerator), ("DENOMINATOR", "Q", denominator)]:
        meaning = f"`{letter}` of `{linear}x·P(x²) / Q(x²)` for `|x| ≤ {reach}`."
        emit_slice(f"{name}_{part}", meaning, [rounded(term, SINGLE) for term in coefficients], error)


def saturating_functions() -> None:
    emit_odd_ratio("TANH_APPROX", mp.tanh, slope=0, reach=7, degrees=(3, 3))
    emit_odd_ratio("ERF", mp.erf, slope=0.25, reach=3.9, degrees=(5, 5))
    problem = Problem(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, lambda _: mp.one, mp.zero, mp.one)
    emit_slice("ERF_CENTRE", "`erf(x) = x + x·P(x²)` for `|x| ≤ 1`.", *fit(problem, 12, DOUBLE))

    def argument(u: Real) -> Real:
        return (2 + 2 * u) / (1 - u)

    problem = Problem(
        lambda u: mp.erfc(argument(u)) * mp.exp(argument(u) ** 2),
        lambda u: mp.exp(-(argument(u) ** 2)),
        -mp.one / 3,
        mp.mpf(0.46),
    )
    emit_slice("ERF_TAIL", "`erfc(a) = e^−a²·P((a − 2) / (a + 2))` for `a ≥ 1`.", *fit(problem, 12, DOUBLE))


def trigonometry() -> None:
    def curve(z: Real) -> Real:
        return mp.sinpi(mp.sqrt(z)) / mp.sqrt(z)

    for name, reach, terms in [("SINGLE", 0.6, 6), ("DOUBLE", 0.501, 9)]:
        problem = Problem(curve, lambda z: 1 / curve(z), mp.zero, mp.mpf(reach) ** 2)
        meaning = f"`sin(πt) = t·P(t²)` for `|t| ≤ {reach}`."
        emit_slice(f"SIN_PI_{name}", meaning, *fit(problem, terms, DOUBLE))

    with mp.workprec(1400):
        print("\n/// From each exponent on: `1/π` in two parts, less what gives any such `f32` whole turns.")
        print("pub(super) const HALF_TURNS_PER_RADIAN: [(i32, [f64; 2]); 4] = [")
        for exponent in (0, 50, 76, 102):
            period = mp.ldexp(1, SINGLE - exponent)
            print(f"({exponent}, {literals(split(1 / mp.pi - period * mp.nint(1 / mp.pi / period)))}),")
        print("];")
        digits = [int(mp.ldexp(1 / (2 * mp.pi), 48 * place)) % 2**48 for place in range(-1, 26)]
    print("\n/// `1/2π` in base 2⁴⁸, with two digits before the point.")
    print(f"pub(super) const TURNS_PER_RADIAN: &[u64] = &[{', '.join(f'{d:#016_x}' for d in digits)}];")


def main() -> None:
    print("//! Written by `tools/fit_math.py`. Polynomials start with their constant term, and errors are")
    print("//! relative to the whole function.")
    print('\n#![allow(clippy::approx_constant, reason = "a fit is near the Taylor series, not equal to it")]')
    print("\nuse super::Series;")
    exponentials()
    logarithms()
    saturating_functions()
    trigonometry()


if __name__ == "__main__":
    main()
