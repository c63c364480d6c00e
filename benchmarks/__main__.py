"""Measures the chosen cases, then reports. The status is 1 if Tegula failed any."""

import sys
from collections.abc import Sequence
from pathlib import Path

from .buffers import Buffers
from .cases import Case, all_cases
from .contenders import compiled_calls
from .device import Device
from .measure import describe_failure
from .options import DEVICES, chosen_cases, parse_options
from .results import OURS, Record, Result
from .tables import machine_sentences
from .terminal import case_line, closing_report


def fill_compile_cache(cases: Sequence[Case], device: Device) -> None:
    cases = [case for case in cases if not case.is_host_cost]
    for number, case in enumerate(cases, 1):
        print(f"{number}/{len(cases)} {case.name}", flush=True)
        try:
            [call] = compiled_calls(Buffers(case, device.name))
            call()
        except Exception as error:
            print(f"  failed: {describe_failure(error)}")


def continue_record(saved: Record | None, path: Path | None, device: Device) -> Record:
    machine = device.measure_machine()
    if saved and saved.machine.description != machine.description:
        sys.exit(f"{path} is from {saved.machine.description}: remove it, or give another with --results")
    return Record(machine, saved.results if saved else {})


def is_settled(result: Result) -> bool:
    return not result.crowded and OURS not in result.failures


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    saved = Record.load(options.results) if options.results and options.results.exists() else None
    if options.report and not saved:
        sys.exit("there are no saved results to report")
    device = DEVICES[saved.machine.device if saved and options.report else options.device]()
    cases = chosen_cases(options, device)
    if not cases:
        sys.exit("no case passes all of these filters")
    if options.compile_only:
        fill_compile_cache(cases, device)
        return 0

    record = saved if saved and options.report else continue_record(saved, options.results, device)
    print(machine_sentences(record.machine), end="\n\n", flush=True)
    kept = [
        result for result in record.of(cases) if options.report or (options.resume and is_settled(result))
    ]
    for result in kept:
        print(case_line(result))
    if not options.report:
        done = {result.case for result in kept}
        pending = [case for case in cases if case not in done]
        for result in device.measure(pending, options.peers, options.rounds, record.machine):
            record.results[result.case.key] = result
            if options.results:
                record.save(options.results)
            print(case_line(result), flush=True)

    results = record.of(cases)
    print("", *closing_report(results, record.machine), sep="\n")
    if options.publish:
        from .publish import publish  # only this needs Matplotlib

        publish(record.of(all_cases(device.shapes)), record.machine, options.publish)
    return int(any(OURS in result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())
