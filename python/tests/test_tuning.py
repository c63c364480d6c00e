import json

import numpy as np
import pytest

import tegula
from tegula import In, Out, kernels


def scaling():
    @tegula.kernel
    def scale(x: In["n"], y: Out["n"], factor: tegula.Constant):
        for i in tegula.parallel(x.axes[0]):
            y[i] = x[i] * factor

    return scale


def test_tuning_reports_and_writes_no_argument(tmp_path):
    a, c = np.arange(24 * 24, dtype=np.float32).reshape(24, 24) % 7, np.zeros((24, 24), np.float32)
    seen = []
    tuning = kernels.matmul.tune(a, a, c, budget=0.5, progress=seen.append)
    assert not c.any()
    assert seen[0].measured == 1 <= tuning.measured
    assert tuning.speedup >= 1
    assert tuning.pins.items() <= kernels.matmul.plan(a, a, c).items()
    np.testing.assert_array_equal(kernels.matmul(a, a), a @ a)
    tuning.save(tmp_path / "record.json")
    (entry,) = json.loads((tmp_path / "record.json").read_text())["entries"]
    assert (entry["kernel"], entry["tensors"]["a"]) == ("matmul", "f32 24x24")


def test_a_record_goes_by_constants_and_device(tmp_path):
    x, path = np.ones(5000, np.float32), tmp_path / "record.json"
    scaling().tune(x, factor=2, budget=0).save(path)
    record = json.loads(path.read_text())
    (entry,) = record["entries"]
    entry["plan"] = {"block.n": 48}
    record["entries"].append(entry | {"device": "another", "constants": {"factor": 4}})
    path.write_text(json.dumps(record))
    tegula.load_tuning(path)

    scale = scaling()
    assert scale.plan(x, factor=2)["block.n"] == "48"
    assert scale.plan(x, factor=3)["block.n"] != "48"
    with pytest.warns(UserWarning, match="was tuned on `another`"):
        np.testing.assert_array_equal(scale(x, factor=4), 4 * x)


def test_pins_are_followed_or_refused():
    x, scale = np.ones(5000, np.float32), scaling()
    pinned = scale.pinned({"block.n": 32}).pinned("threads=1")
    assert {"block.n": "32", "threads": "1"}.items() <= pinned.plan(x, factor=5).items()
    assert scale.plan(x, factor=5)["block.n"] != "32"
    np.testing.assert_array_equal(pinned(x, factor=5), 5 * x)
    with pytest.raises(tegula.ArgumentValueError, match=r"cannot have `block\.n=0`"):
        kernels.matmul.pinned({"block.n": 0})(x.reshape(50, 100), x.reshape(100, 50))
    with pytest.raises(tegula.ArgumentValueError, match="is not a pin"):
        scale.pinned("threads")


def test_what_the_watcher_raises_ends_tuning():
    def interrupt(so_far):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kernels.exp.tune(np.ones((3, 9), np.float32), progress=interrupt)


@pytest.mark.parametrize("budget", [-1, float("nan"), "long"])
def test_a_budget_is_a_number_of_seconds(budget):
    with pytest.raises(tegula.Error, match="`budget` must be"):
        kernels.exp.tune(np.ones((3, 9), np.float32), budget=budget)
