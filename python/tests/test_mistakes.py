"""A mistake in a kernel is an error that says what is wrong and shows the line, marked here with `# !`."""

import collections
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import tegula as tg

MISTAKES: list[Any] = []


def refused(explanation: str) -> Callable[[Callable[..., Any]], None]:
    return lambda body: MISTAKES.append(pytest.param(body, explanation, id=body.__name__))


@refused("only `if` can test it")
def a_while_loop(x, y, n):
    while x[0] > 0:  # !
        y[0] = 1


@refused("`break` cannot leave a `serial` loop")
def a_break(x, y, n):
    for _ in tg.serial(n):
        break  # !


@refused("`break` cannot leave a branch on a tile")
def a_break_that_a_tile_decides(x, y, n):
    for place in range(3):
        if x[place] > 0:
            break  # !


@refused("`return` cannot leave a `parallel` loop")
def a_return(x, y, n):
    for _ in tg.parallel(n):
        return  # !


@refused("`raise` cannot leave a branch")
def a_raise(x, y, n):
    if x[0] < 0:
        raise ValueError  # !


@refused("Python needs a plain number")
def a_range_of_a_tile(x, y, n):
    for place in range(n.len()):  # !
        y[place] = 0


@refused("Python needs a plain number")
def a_function_of_plain_numbers(x, y, n):
    y[0] = math.exp(x[0])  # !


@refused("must stand by itself in a `for` statement")
def a_collected_loop(x, y, n):
    y[0] = sum(x[i].sum(i) for i in tg.serial(n))  # !


@refused("axes")
def a_condition_with_axes(x, y, n):
    if x[n] > 0:  # !
        y[n] = 1


@refused("`total` is assigned in a `parallel` loop")
def a_carry_in_parallel(x, y, n):
    total = 0
    for i in tg.parallel(n.each()):  # !
        total += x[i]


@refused("`last` has no value before the `serial` loop")
def a_carry_with_no_first_value(x, y, n):
    for i in tg.serial(n.each()):
        last = x[i]
    y[0] = last  # !


@refused("`sign` has a value after only one arm")
def a_value_from_one_arm(x, y, n):
    if x[0] > 0:
        sign = 1
    y[0] = sign  # !


@refused("carries `total` as `f32`, but its body makes it `f64`")
def a_carry_that_changes_type(x, y, n):
    total = tg.zeros(())
    for i in tg.serial(n.each()):  # !
        total = total.cast(tg.f64) + x[i].cast(tg.f64)


@refused("`seen` gains or loses members")
def a_growing_list(x, y, n):
    seen = []
    for i in tg.serial(n.each()):  # !
        seen.append(x[i])


@refused("`window`, a value of type `deque`, changes")
def a_container_that_cannot_be_carried(x, y, n):
    window = collections.deque([x[0]], maxlen=1)
    for i in tg.serial(n.each()):  # !
        window.append(x[i])


@refused("`counts`, a value of type `ndarray`, changes in a branch")
def an_array_that_changes(x, y, n):
    counts = np.zeros(1)
    if x[0] > 0:  # !
        counts[0] += 1


@refused("`numbers`, a value of type `count`, changes")
def an_iterator_that_advances(x, y, n):
    numbers = itertools.count()
    for i in tg.serial(n.each()):  # !
        y[i] = next(numbers)


@refused("`steps`, which lives outside the kernel")
def a_global_carry(x, y, n):
    global steps
    for _ in tg.serial(n):  # !
        steps += 1


@refused("cannot launch another")
def a_nested_launch(x, y, n):
    tg.kernels.copy(x, y)  # !


@refused("`cast`")
def mixed_types(x, y, n):
    y[n] = x[n] * n  # !


@refused("`//` rounds down")
def a_true_division_of_integers(x, y, n):
    y[n] = x[n / 2]  # !


@refused("scatter")
def a_race(x, y, n):
    for i in tg.parallel(n):
        y[i // 2] = x[i]  # !


@refused("`x`")
def a_store_to_an_input(x, y, n):
    x[n] = 0  # !


@refused("the only slice")
def a_slice(x, y, n):
    y[1:] = 0  # !


@refused("axes have no numbers")
def a_numbered_axis(x, y, n):
    y[0] = x[n].sum(axis=0)  # !


@refused("did you mean `sigmoid`")
def a_misspelt_method(x, y, n):
    y[n] = x[n].sigmod()  # !


@tg.kernel
def run(x: tg.In["n"], y: tg.Out["n"], body: tg.Constant):
    body(x, y, *x.axes)


@pytest.mark.parametrize(("body", "explanation"), MISTAKES)
def test_a_mistake_is_shown_at_its_line(body: Callable[..., Any], explanation: str) -> None:
    y = np.zeros(4, np.float32)
    with pytest.raises(tg.KernelError) as raised:
        run(np.ones(4, np.float32), y, body)
    lines, first = inspect.getsourcelines(body)
    [(number, line)] = [pair for pair in enumerate(lines, first) if pair[1].endswith("# !\n")]
    assert explanation in str(raised.value)
    assert f"test_mistakes.py:{number}:" in str(raised.value)
    assert line.strip() in str(raised.value)
    assert not y.any()


def no_annotation(x, y: tg.Out["n"]): ...
def no_shape(x: tg.In, y: tg.Out["n"]): ...
def no_output(x: tg.In["n"]): ...
def no_extent(y: tg.Out["n ** 2"]): ...
def no_scalar(y: tg.Out["n"], name: str): ...


@pytest.mark.parametrize(
    ("function", "explanation"),
    [
        (no_annotation, "`x` has no annotation"),
        (no_shape, "`x` has no shape"),
        (no_output, "has no output"),
        (no_extent, "cannot be an extent of `y`"),
        (no_scalar, "`name` cannot be a str"),
    ],
)
def test_a_wrong_signature_is_refused_at_once(function: Callable[..., Any], explanation: str) -> None:
    with pytest.raises(tg.KernelError, match=f"(?s){explanation}.*def {function.__name__}"):
        tg.kernel(function)


def test_the_language_needs_a_kernel() -> None:
    with pytest.raises(tg.KernelError, match=r"while a `@tegula\.kernel` function runs"):
        tg.zeros(())
