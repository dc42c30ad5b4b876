"""Building the stand-in for the card, and empty libraries in place of the three largest of ROCm's."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bot.backends.no_card import COMPILER_HINT
from bot.core.errors import TriageError
from bot.core.system.files import locked
from bot.core.terms import STAND_IN_LINE

_SOURCES = Path(__file__).with_name("stand_in")
_COMPILERS = ("cc", "gcc", "clang")
_QUOTED_CHARACTERS = 1500

# The libraries to replace, each with a pattern for its functions. The stand-in implements those that compiling needs.
_REPLACED_LIBRARIES = {
    "libMIOpen": re.compile(r"miopen"),
    "librocblas": re.compile(r"rocblas_"),
    "libhipblaslt": re.compile(r"hipblasLt|.*hipblaslt_ext"),
}
_MAKES_DESCRIPTOR = re.compile(r"miopenCreate(?!Op[A-Z])")


def is_installed() -> bool:
    return any(map(shutil.which, _COMPILERS))


def find_compiler() -> str:
    compiler = next(filter(None, map(shutil.which, _COMPILERS)), None)
    if compiler is None:
        raise TriageError(f"The stand-in for the card is written in C, and there is no C compiler. {COMPILER_HINT}")
    return compiler


def stand_in_sources() -> list[Path]:
    return sorted(_SOURCES.glob("*.[ch]"))


def stand_in(cache: Path) -> Path:
    return cached_library(cache, "no-card", stand_in_sources())


def cached_library(cache: Path, name: str, sources: Sequence[Path], flags: Sequence[str] = ()) -> Path:
    """Return the path of a library, which is built once for each version of its sources."""
    version = hashlib.sha256(b"".join([*map(Path.read_bytes, sources), *map(str.encode, flags)])).hexdigest()[:12]
    library = cache / "stand-in" / f"{name}-{version}.so"
    with locked(cache / "stand-in.lock"):
        if not library.exists():
            library.parent.mkdir(exist_ok=True)
            draft = library.with_suffix(".draft")
            _compile([path for path in sources if path.suffix == ".c"], draft, ["-O2", "-pthread", "-ldl", *flags])
            draft.rename(library)
    return library


def write_empty_libraries(dependent: Path, folder: Path) -> None:
    """Write an empty version of each large library that `dependent` links to, with the functions that it imports."""
    wanted = _run(["nm", "--dynamic", "--undefined-only", "--format=posix", str(dependent)])
    symbols = [line.split()[0].partition("@") for line in wanted.splitlines()]
    linked = re.findall(r"\(NEEDED\).*\[(.+)\]", _run(["readelf", "--dynamic", str(dependent)]))
    for soname in linked:
        if pattern := _REPLACED_LIBRARIES.get(soname.partition(".")[0]):
            versions = {name: version for name, _, version in symbols if pattern.match(name)}
            _write_empty_library(folder / soname, versions)


def _write_empty_library(library: Path, versions: dict[str, str]) -> None:
    """Compile a library of stubs. `versions` maps each function to its symbol version, which may be empty."""
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        source = Path(scratch, "empty.c")
        source.write_text("#include <stdio.h>\n" + "".join(map(_empty_function, versions)), encoding="utf-8")
        flags = [f"-Wl,-soname,{library.name}"]
        if version := max(versions.values(), default=""):
            script = Path(scratch, "versions")
            script.write_text(f"{version} {{ global: *; }};\n", encoding="utf-8")
            flags += ["-Xlinker", f"--version-script={script}"]
        _compile([source], library, flags)


def _empty_function(name: str) -> str:
    """Return a stub's C source. MIOpen's only fill in descriptors, so they succeed. Others fail, and blame us."""
    if _MAKES_DESCRIPTOR.match(name):
        body = "*out = out; return 0;"
    elif name.startswith("miopen"):
        body = "return 0;"
    else:
        body = f'fputs("{STAND_IN_LINE}{name[:100]} needs a card\\n", stderr); return 1;'
    return f"int {name}(void **out) {{ {body} }}\n"


def _compile(sources: Sequence[Path], library: Path, flags: Sequence[str]) -> None:
    _run([find_compiler(), "-shared", "-fPIC", *map(str, sources), "-o", str(library), *flags])


def _run(command: Sequence[str]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise TriageError(f"{command[0]} does not start: {error.strerror}. {COMPILER_HINT}") from error
    if done.returncode != 0:
        output = done.stderr.strip()[-_QUOTED_CHARACTERS:]
        raise TriageError(f"{command[0]} failed while building the stand-in for the card:\n{output}\n{COMPILER_HINT}")
    return done.stdout
