"""Measures the chosen cases, then reports. The status is 1 if Tegula failed any."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from .buffers import Buffers
from .cases import Case, all_cases
from .contenders import compiled_calls, peers_of
from .device import Device
from .first_call import measure_first_call
from .measure import describe_failure, measure, measure_machine
from .options import DEVICES, chosen_cases, parse_options
from .results import OURS, Record, Result
from .summary import summary_rows
from .tables import crowding_note, machine_sentences, markdown_table, terminal_header, terminal_line


def fill_compile_cache(cases: Sequence[Case], device: Device) -> None:
    cases = [case for case in cases if case.group not in ("launch", "first-call")]
    for number, case in enumerate(cases, 1):
        print(f"{number}/{len(cases)} {case.name}", flush=True)
        try:
            [call] = compiled_calls(Buffers(case, device.name))
            call()
        except Exception as error:
            print(f"  failed: {describe_failure(error)}")


def open_record(path: Path | None, device: Device, *, measuring: bool) -> Record:
    saved = Record.load(path) if path and path.exists() else None
    if not measuring:
        return saved or sys.exit("there are no saved results to report")
    machine = measure_machine(device)
    if saved and saved.machine.description != machine.description:
        sys.exit(f"{path} is from {saved.machine.description}: remove it, or give another with --results")
    return Record(machine, saved.results if saved else {})


def measure_case(case: Case, options: argparse.Namespace, device: Device, record: Record) -> Result:
    peers = [peer for peer in peers_of(case.group) if peer in options.peers]
    if case.group == "first-call":
        return measure_first_call(case, peers, device.name)
    return measure(case, peers, options.rounds, device, record.machine)


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    device = DEVICES[options.device]()
    cases = chosen_cases(options, device)
    if not cases:
        sys.exit("no case passes all of these filters")
    if options.compile_only:
        fill_compile_cache(cases, device)
        return 0

    record = open_record(options.results, device, measuring=not options.report)
    print(machine_sentences(record.machine), terminal_header(), sep="\n\n")
    for case in cases:
        saved = record.results.get(case.key)
        is_settled = saved is not None and not saved.crowded and OURS not in saved.failures
        if not options.report and not (options.resume and is_settled):
            record.results[case.key] = measure_case(case, options, device, record)
            if options.results:
                record.save(options.results)
        if case.key in record.results:
            print(terminal_line(record.results[case.key]), flush=True)

    results = record.of(cases)
    print(
        "",
        markdown_table(summary_rows(results, record.machine), padded=True),
        *crowding_note(results),
        sep="\n",
    )
    if options.publish:
        from .publish import publish  # only this needs Matplotlib

        publish(record.of(all_cases(device.shapes)), record.machine, device.name, options.publish)
    return int(any(OURS in result.failures for result in results))


if __name__ == "__main__":
    sys.exit(main())
