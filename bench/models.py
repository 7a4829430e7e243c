"""Measures the ONNX models in f32 against every engine."""

from bench import report
from bench.cases import CASES
from bench.engines import TENON
from bench.measure import measure_case, measure_each, prepare_cases
from bench.part import Outcome, Ratio, Settings


def measure(settings: Settings) -> Outcome:
    """Prints the tables for the chosen cases."""
    cases = [case for case in CASES if case.name in settings.names]
    prepare_cases(cases)
    results = measure_each(cases, measure_case, settings)
    if not results:
        return Outcome(passed=False)
    print(report.as_text(results, settings.machine), end="")
    ratios = [
        Ratio(result.name, peer, result.speedup(peer))
        for result in results
        for peer in result.engines
        if peer != TENON.name
    ]
    passed = len(results) == len(cases) and not any(result.faults() for result in results)
    return Outcome(passed, ratios, report.as_json(results))
