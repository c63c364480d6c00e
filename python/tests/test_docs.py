"""The Python in the docs runs and prints what its page says, or else is quoted from an example."""

import doctest
import linecache
import re
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page: str) -> list[tuple[str, str]]:
    return re.findall(r"(?ms)^```(python|pycon)\n(.*?)^```$", (ROOT / "docs" / page).read_text("utf-8"))


@pytest.mark.parametrize("page", ["python.md", "python-kernels.md", "pytorch.md"])
def test_the_examples_run(page: str) -> None:
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    scope: dict[str, Any] = {"__name__": "__main__"}
    for number, (language, text) in enumerate(blocks(page)):
        name = f"<{page}, block {number}>"
        if language == "pycon":
            examples = doctest.DocTestParser().get_doctest(text, scope, name, page, 0)
            runner.run(examples, clear_globs=False)
            scope = examples.globs
        elif "cuda" not in text:
            linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
            exec(compile(text, name, "exec"), scope)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize(("page", "folder"), [("gallery.md", "gallery"), ("triton.md", "from_triton")])
def test_quotations_are_true(page: str, folder: str) -> None:
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "examples" / folder).glob("*.py"))
    quoted = [text for _, text in blocks(page)]
    assert len(quoted) >= 5
    assert [text for text in quoted if text not in sources] == []
