"""Prints the constants of src/ops/math_*.cpp: minimax polynomials, lowest power first, and split numbers."""

from collections.abc import Callable
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

Real = Any
Curve = Callable[[Real], Real]
F32, F64 = 24, 53

mp.mp.prec = 200


def rounded(value: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +value


def show(name: str, values: list[Real]) -> None:
    texts = [float(value).hex().split("p") for value in values]
    print(f"{name}: {{{', '.join(digits.rstrip('0').rstrip('.') + 'p' + power for digits, power in texts)}}}")


def remez(rows: list[list[Real]], wanted: list[Real]) -> tuple[list[Real], Real]:
    """The c that minimises the largest |row . c - wanted|, and that error."""
    count = len(rows[0])
    nodes = [(2 * i + 1) * len(rows) // (2 * count + 2) for i in range(count + 1)]
    while True:
        system = mp.matrix([[*rows[node], (-1) ** i] for i, node in enumerate(nodes)])
        *solution, level = mp.lu_solve(system, [wanted[node] for node in nodes])
        errors = [mp.fdot(row, solution) - value for row, value in zip(rows, wanted, strict=True)]
        worst = max(range(len(rows)), key=lambda i: abs(errors[i]))
        if abs(errors[worst]) <= abs(level) * 1.01:
            return solution, abs(errors[worst])
        peaks = [0]
        for i in range(1, len(rows)):
            if (errors[i] > 0) != (errors[peaks[-1]] > 0):
                peaks.append(i)
            elif abs(errors[i]) > abs(errors[peaks[-1]]):
                peaks[-1] = i
        while len(peaks) > count + 1:
            heights = [abs(errors[peak]) for peak in peaks]
            least = heights.index(min(heights))
            if len(peaks) == count + 2 or least in (0, len(peaks) - 1):
                del peaks[0 if heights[0] < heights[-1] else -1]
            else:
                first = least - 1 if heights[least - 1] < heights[least + 1] else least
                del peaks[first : first + 2]
        nodes = peaks


def fit(name: str, curve: Curve, weight: Curve, span: tuple[Real, Real], count: int, bits: int) -> None:
    """Fits `count` coefficients to `curve`. Each is rounded in turn, and those after it make up for the rounding."""
    low, high = map(mp.mpf, span)
    points = [(low + high) / 2 - (high - low) / 2 * mp.cospi(mp.mpf(2 * i + 1) / 600) for i in range(300)]
    rows = [[weight(x) * x**power for power in range(count)] for x in points]
    wanted = [weight(x) * curve(x) for x in points]
    coefficients = []
    # Without its low powers a basis is fit for Remez's method only on one side of 0.
    while rows[0]:
        solution, _ = remez(rows, wanted)
        for value in solution[: 1 if low >= 0 else count]:
            coefficients.append(rounded(value, bits))
            wanted = [rest - row[0] * coefficients[-1] for row, rest in zip(rows, wanted, strict=True)]
            rows = [row[1:] for row in rows]
    show(f"{name}, error {float(max(map(abs, wanted)) * 2**bits):.3g} / 2^{bits}", coefficients)


def fit_ratio(name: str, curve: Curve, high: Real, counts: tuple[int, int], bits: int) -> None:
    """Fits P / Q with Q(0) = 1 to `curve` in relative error, by least squares under Lawson's weights."""
    points = [high * mp.sinpi(mp.mpf(2 * i + 1) / 400) ** 4 for i in range(100)]
    values = [curve(x) for x in points]
    bases = [
        [x**power / y for power in range(counts[0])] + [-(x**power) for power in range(1, counts[1])]
        for x, y in zip(points, values, strict=True)
    ]
    weights, divisors = [mp.mpf(1) for _ in points], [mp.mpf(1) for _ in points]
    found: list[Real] = []
    while len(found) < len(bases[0]):
        for _ in range(5 if found else 30):
            scales = [mp.sqrt(weight) / divisor for weight, divisor in zip(weights, divisors, strict=True)]
            rows = [[scale * term for term in row[len(found) :]] for scale, row in zip(scales, bases, strict=True)]
            wanted = [scale * (1 - mp.fdot(row, found)) for scale, row in zip(scales, bases, strict=True)]
            solution = found + list(mp.lu_solve(rows, wanted))
            divisors = [1 - mp.fdot(row[counts[0] :], solution[counts[0] :]) for row in bases]
            errors = [abs((mp.fdot(row, solution) - 1) / divisor) for row, divisor in zip(bases, divisors, strict=True)]
            weights = [weight * (error / max(errors) + 0.1) for weight, error in zip(weights, errors, strict=True)]
        found.append(rounded(solution[len(found)], bits))
    show(f"{name}, error {float(max(errors) * 2**bits):.3g} / 2^{bits}", found[: counts[0]])
    show("  over", [1, *found[counts[0] :]])


def split(name: str, value: Real, widths: list[int]) -> None:
    """Prints numbers of the given widths in bits whose sum is close to `value`."""
    parts: list[Real] = []
    for bits in widths:
        parts.append(rounded(value - sum(parts), bits))
    show(name, parts)


def exponential() -> None:
    edge = mp.ln2 / 2 * 1.001
    for bits, count in (F32, 5), (F64, 10):
        split("ln 2", +mp.ln2, [bits, bits])
        fit("exp", lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.exp(r), (-edge, edge), count, bits)
    fit("softmax_exp", lambda r: mp.expm1(r) / r, lambda r: abs(r) / mp.exp(r), (-edge, edge), 5, F32)
    for bits, count in (F32, 3), (F64, 6):
        fit("tanh", lambda z: (mp.tanh(z**0.5) / z**0.5 - 1) / z, lambda z: z, (0, edge**2 / 4), count, bits)


def logarithm() -> None:
    span = (0, (3 - 2 * mp.sqrt(2)) ** 2 * 1.001)

    def series(z: Real) -> Real:
        return (2 * mp.atanh(z**0.5) / z**0.5 - 2) / z

    for bits, count in (F32, 3), (F64, 7):
        fit("log", series, lambda z: z / 2, span, count, bits)
    fit("pow's log", lambda z: (series(z) - mp.mpf(2) / 3) / z, lambda z: z**2 / 2, span, 8, F64)
    split("2 / 3", mp.mpf(2) / 3, [F64, F64])


def error_function() -> None:
    def tail(t: Real) -> Real:
        x = 2 * (1 + t) / (1 - t)
        return mp.erfc(x) * mp.exp(x**2)

    fit_ratio("erf", lambda z: mp.erf(z**0.5) / z**0.5, 3.9**2, (6, 6), F32)
    fit("erf below 1", lambda z: mp.erf(z**0.5) / z**0.5 - 1, lambda z: 1, (0, 1), 13, F64)
    fit("erf above 1", tail, lambda t: mp.exp(-((2 * (1 + t) / (1 - t)) ** 2)), (-0.334, 0.5), 14, F64)


def sine() -> None:
    fit("sin(pi t)", lambda z: mp.sinpi(z**0.5) / z**0.5, lambda z: 1, (0, 0.4), 7, F64)
    fit("sin", lambda z: (mp.sinc(z**0.5) - 1) / z, lambda z: z, (0, 0.65), 6, F64)
    fit("cos", lambda z: (mp.cos(z**0.5) - 1 + z / 2) / z**2, lambda z: z**2, (0, 0.65), 6, F64)
    split("pi / 2", mp.pi / 2, [F64] * 3)
    with mp.workprec(400):
        for power in 24, 50, 76, 102:
            split(f"1 / pi from 2^{power}", mp.fmod(1 / mp.pi, mp.mpf(2) ** (F32 - power)), [F64, F64])


if __name__ == "__main__":
    exponential()
    logarithm()
    sine()
    error_function()
