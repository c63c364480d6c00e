"""Loops and branches do in a kernel what they do in Python: each function here runs both ways."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import tegula as tg

FUNCTIONS: list[Callable[..., Any]] = []
both_ways = FUNCTIONS.append


@both_ways
def a_plain_number_becomes_a_carry(x, steps):
    total, count = 0, 0
    for t in steps():
        total += x[t]
        count += 1
    return total * 10 + count


@both_ways
def carries_swap(x, steps):
    a, b, c = x[0], 1, 2
    for t in steps():
        a, b, c = b, c, a + x[t]
    return 100 * a + 10 * b + c


@both_ways
def the_last_value_leaves_the_loop(x, steps):
    last = -1
    for t in steps():
        temporary = x[t] * 2
        last = temporary + 1
    return last


@both_ways
def loops_nest(x, steps):
    total = 0
    for s in steps():
        inner = x[s]
        for t in steps():
            for shift in (0, 1):
                inner += x[t] << shift
            total ^= inner
    return total


@both_ways
def branches_carry_too(x, steps):
    best, place, negatives = -99, -1, 0
    for t in steps():
        if x[t] > best:
            best, place = x[t], t
        elif x[t] < 0 and t != 2:
            negatives += 1
        else:
            pass
    return 100 * best + 10 * place + negatives


@both_ways
def a_step_may_end_early(x, steps):
    total = 0
    for t in steps():
        if x[t] < 0:
            continue
        total += x[t]
    return total


@both_ways
def a_function_may_return_early(x, steps):
    def sign(value):
        if value < 0:
            return -1
        if value == 0:
            return 0
        return 1

    total = 0
    for t in steps():
        total = 3 * total + sign(x[t])
    return total


@both_ways
def a_flag_stands_for_a_break(x, steps):
    total, is_done = 0, False
    for t in steps():
        is_done = is_done or x[t] == 0
        total += 0 if is_done else x[t]
    return total


@dataclasses.dataclass
class Moments:
    count: Any = 0
    total: Any = 0

    def add(self, value):
        if value != 0:
            self.count += 1
        self.total += value


@both_ways
def containers_and_objects_are_carried(x, steps):
    sums, extremes, moments = [0, 0], {"low": 99}, Moments()
    alias = sums
    for t in steps():
        for power in range(2):
            sums[power] += x[t] ** (power + 1)
        extremes["low"] = min(extremes["low"], x[t])
        moments.add(x[t])
    return alias[0] + 7 * sums[1] + 49 * extremes["low"] + 343 * moments.count + moments.total


@both_ways
def a_closure_assigns_a_carry(x, steps):
    total = 1

    def absorb(value):
        nonlocal total
        total = 2 * total + value

    for t in steps():
        absorb(x[t])
    return total


@both_ways
def plain_control_flow_is_left_alone(x, steps):
    total, place = 0, 0
    while True:
        if place == 3:
            break
        try:
            total += x[place] * {0: 2, 1: 3}[place]
        except KeyError:
            total += sum(x[each] for each in range(2))
        place += 1
    return total


@tg.kernel
def run(x: tg.In["n"], y: tg.Out[()], count: int, function: tg.Constant):
    y[()] = function(x, lambda: tg.serial(tg.axis(count).each()))


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_a_kernel_computes_what_python_does(function: Callable[..., Any]) -> None:
    x = [3, -1, -4, 0, 5, -9, 2]
    for count in (0, 1, len(x)):
        assert run(np.array(x), count, function) == function(x, lambda: range(count))


def test_a_carry_takes_the_axes_and_the_type_that_the_loop_gives_it() -> None:
    @tg.kernel
    def smooth(x: tg.In["rows", "time"], y: tg.Out["rows", "time"]):
        rows, time = x.axes
        for r in tg.parallel(rows):
            state = 0
            for t in tg.serial(reversed(time.each())):
                y[r, t] = state = state / 2 + x[r, t]

    assert smooth(np.array([[1.0, 0, 4], [0, 2, 0]])).tolist() == [[2, 2, 4], [1, 2, 0]]


def test_a_branch_guards_its_writes_and_may_end_the_kernel() -> None:
    @tg.kernel
    def guarded(x: tg.In["n"], y: tg.Out[2, "n"], limit: int):
        if limit < 0:
            return
        for i in tg.parallel(x.axes[0].each()):
            if x[i] > limit:
                y[0, i] = x[i]
            tg.when(x[i] == limit, lambda: y.store((1, i), tg.branch(i == 0, lambda: 7, lambda: x[0])))

    x = np.array([2, 1, 3])
    assert [guarded(x, limit).tolist() for limit in (-1, 1, 2)] == [
        [[0, 0, 0], [0, 0, 0]],
        [[2, 0, 3], [0, 2, 0]],
        [[0, 0, 3], [7, 0, 0]],
    ]


def test_loops_also_take_functions() -> None:
    @tg.kernel
    def totals(x: tg.In["rows", "cols"], y: tg.Out[2, "rows"]):
        rows, cols = x.axes

        def row(r):
            def step(total, j):
                return total + x[r, j].sum(j)

            y[0, r] = tg.serial(cols, tg.zeros(r, x.dtype), step)
            y[1, r] = tg.fold(cols.tile(2), tg.zeros(r, x.dtype), step, lambda a, b: a + b)

        tg.parallel(rows, row)

    assert totals(np.arange(10).reshape(2, 5)).tolist() == [[10, 35]] * 2
