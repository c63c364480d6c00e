"""What `explain` and `bench` tell the author of a kernel."""

import linecache

import numpy as np
import pytest

import tegula as tg

ELSEWHERE_IN_THE_FILE = "a password"


@tg.kernel
def pick(x: tg.In["n"], ids: tg.In["m"], y: tg.Out["m"]):
    # <script>alert("&")</script>
    for i in tg.parallel(*y.axes):
        y[i] = x[ids[i]]


@tg.kernel
def double(self: tg.Out["n"]):
    for i in tg.parallel(*self.axes):
        self[i] = self[i] * 2


def test_an_explanation_is_text_with_parts():
    x, ids = np.ones(999, np.float32), np.zeros(999, np.int64)
    explanation = pick.explain(x, ids=ids)
    assert explanation.startswith(explanation.summary)
    assert explanation.assembly.strip() in explanation
    assert explanation.bytes_written == 3996
    assert explanation.shared_bytes is None
    (fallback,) = explanation.fallbacks
    assert linecache.getline(fallback.file, fallback.line).strip() == "y[i] = x[ids[i]]"
    assert "one element at a time" in fallback.what
    assert "loaded" in fallback.cause


def test_bench_leaves_its_arguments_alone():
    x = np.ones(4096, np.float32)
    benchmark = double.bench(self=x)
    assert (x == 1).all()
    assert benchmark.explanation.operations == 4096
    assert benchmark.share_of_ceiling == pytest.approx(benchmark.floor / benchmark.median, rel=0.05)
    assert 0 < benchmark.best <= benchmark.median
    assert "% of the ceiling" in repr(benchmark)
    with pytest.raises(tg.ArgumentValueError, match="axis `k`"):
        tg.kernels.matmul.bench(np.ones((2, 3)), np.ones((4, 2)))


def test_a_page_has_the_kernel_as_text_and_no_more_of_its_file():
    page = pick.bench(np.ones(999, np.float32), np.zeros(999, np.int64)).to_html()
    assert "# &lt;script&gt;alert(&quot;&amp;&quot;)&lt;/script&gt;" in page
    assert "<svg" in page
    assert "<script" not in page
    assert ELSEWHERE_IN_THE_FILE not in page
    assert "def double" not in page
