"""Holds the public API to its listings in `api/`. `cargo xtask api` builds what this reads, and runs it."""

import difflib
import html
import importlib
import inspect
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
CRATES = ["tegula", "tegula_exchange", "tegula_kernels"]
MODULES = ["tegula", "tegula.kernels", "tegula.torch", "tegula.distributed"]

DECLARATION = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<h([34]) class="code-header">(.*?)</h\2>', re.S
)
# What follows these is the compiler's or another crate's doing.
NOT_OURS = re.compile(r'<h2 id="(?:synthetic-implementations|blanket-implementations|deref-methods[^"]*)"')
AUTOMATIC_MARKER = re.compile(r'id="impl-(Send|Sync)-for-[^"]*".*?class="code-header">(.*?)</h3>', re.S)
OTHER_CRATES_PAGES = ("struct.f16.html", "struct.bf16.html", "type.Result.html")
DECORATION = re.compile(r'<summary.*?</summary>|<a [^>]*class="tooltip".*?</a>', re.S)


def plain(markup: str) -> str:
    text = html.unescape(re.sub("<[^>]*>", "", DECORATION.sub("", markup).replace("<div", " <div")))
    return " ".join(text.split()).replace("( ", "(").replace(", )", ")")


def page_items(page: str) -> Iterator[str]:
    """An item's declaration, methods and traits."""
    own = NOT_OURS.split(page)[0]
    for whole, level, header in DECLARATION.findall(own):
        text = plain(whole or header)
        # A trait's methods are in its own declaration.
        if text.startswith(("pub ", "#[")) or (level == "3" and " for " in text and "Structural" not in text):
            yield text
    for marker, header in AUTOMATIC_MARKER.findall(page[len(own) :]):
        if "!" not in plain(header):
            yield marker


def rust_items(crate: str) -> Iterator[str]:
    """From rustdoc's pages, which have what macros make too. Sorted, since its order is no promise."""
    folder = TARGET / "doc" / crate
    for name in sorted(set(re.findall(r'<li><a href="([^"#]*)"', (folder / "all.html").read_text()))):
        yield name.removesuffix(".html").replace("/", "::")
        if not name.endswith(OTHER_CRATES_PAGES):
            yield from (f"  {item}" for item in sorted(set(page_items((folder / name).read_text()))))


def own_members(item: type, listed: list[type]) -> list[str]:
    """Those that neither Python nor another listed class gives it."""
    bases = [base for base in item.__mro__[1:] if base in listed or base.__module__ == "builtins"]
    return [
        name
        for name in dir(item)
        if not name.startswith("_") and not any(hasattr(base, name) for base in bases)
    ]


def described(name: str, item: object) -> str:
    if inspect.isclass(item):
        return f"class {name}({', '.join(base.__name__ for base in item.__bases__)})".replace("(object)", "")
    if hasattr(item, "check") and hasattr(item, "tune"):
        return f"kernel {name}{inspect.signature(item)}"  # type: ignore[arg-type]
    if not inspect.isroutine(item):
        return name
    try:
        parameters = inspect.signature(item).parameters.values()
    except ValueError:
        return f"{name}(…)"
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def python_items() -> Iterator[str]:
    for module in map(importlib.import_module, MODULES):
        yield module.__name__
        items = {name: getattr(module, name) for name in sorted(module.__all__)}
        classes = [item for item in items.values() if inspect.isclass(item)]
        for name, item in items.items():
            yield f"  {described(name, item)}"
            if inspect.isclass(item):
                yield from (
                    f"    {described(member, getattr(item, member))}" for member in own_members(item, classes)
                )


def command_items(*words: str) -> Iterator[str]:
    text = subprocess.check_output([TARGET / "debug/tegula", *words, "-h"], text=True).partition("\nExample")[
        0
    ]
    yield next(line for line in text.splitlines() if line.startswith("Usage: ")).removeprefix("Usage: ")
    yield from (f"  {option}" for option in re.findall(r"^ {2,6}(-\S+(?: \S+)*)", text, re.M))
    commands = text.partition("Commands:\n")[2].partition("\n\n")[0]
    for command in re.findall(r"^  (\w+)", commands, re.M):
        if command != "help":
            yield from command_items(*words, command)


def is_unchanged(name: str, items: Iterable[str]) -> bool:
    path, lines = ROOT / "api" / f"{name}.txt", [f"{item}\n" for item in items]
    listed = path.read_text().splitlines(keepends=True) if path.exists() else []
    sys.stdout.writelines(difflib.unified_diff(listed, lines, f"api/{path.name}", "now", n=1))
    if "--accept" in sys.argv:
        path.write_text("".join(lines))
        return True
    return listed == lines


if __name__ == "__main__":
    listings = {crate: rust_items(crate) for crate in CRATES}
    listings |= {"python": python_items(), "command": command_items()}
    changed = [name for name, items in listings.items() if not is_unchanged(name, items)]
    if changed:
        sys.exit(
            "The public API has changed, and what has been released must keep working. "
            "To list an addition, run `cargo xtask accept-api`."
        )
