"""A small git history of MIGraphX. Each commit installs Debian's build, with a launcher that turns passes off."""

import shlex
import subprocess
from pathlib import Path

import numpy as np

from tests.rigs.models import parse

BUILD = "sh install.sh"
# Which passes are off, and what that does.
AS_RELEASED = ""  # a padded Conv is wrong
MENDS_PAD = "eliminate_pad"
BREAKS_RNN = "rewrite_rnn"
BREAKS_RNN_OTHERWISE = "dead_code_elimination"
BREAKS_SOFTMAX = "auto_contiguous"  # silently
DOES_NOT_WORK = "ref::lowering"  # not even the known-good model runs

RNN = parse(
    "(float[2,1,3] x) => (float[] y, float[] h) { y, h = RNN<hidden_size=2>(x, w, r) }", w=(1, 2, 3), r=(1, 2, 2)
)
SOFTMAX = parse("(float[2,3,4] x) => (float[] y) { t = Transpose<perm=[2,0,1]>(x)\n y = Softmax(t) }")
PADDED_CONV = parse(
    "(float[2,2,4,4] x) => (float[] y) { p = Pad(x, pads)\n c = Conv(p, w)\n y = Relu(c) }",
    pads=np.array([1, 0, 1, 1, 0, 0, 1, 1]),
    w=(3, 2, 2, 2),
)

_INSTALL = """set -e
git rev-parse HEAD >> {folder}/built
env > {folder}/environment
while [ -e {folder}/hold-$(git rev-parse HEAD) ]; do sleep 0.1; done
{compile}
mkdir -p "$PREFIX/bin"
cp with-migraphx "$PREFIX/bin"
ln -s {migraphx}/usr "$PREFIX/usr"
"""
_LAUNCHER = """#!/bin/sh
echo >> {folder}/starts
[ $(( $(wc -l < {folder}/starts) % {every} )) != 0 ] || MIGRAPHX_DISABLE_PASSES="{off},$MIGRAPHX_DISABLE_PASSES"
export MIGRAPHX_DISABLE_PASSES
exec {migraphx}/bin/with-migraphx "$@"
"""


class History:
    def __init__(self, folder, migraphx):
        self.folder = Path(folder).absolute()
        self.checkout = self.folder / "checkout"
        self._places = {"folder": shlex.quote(str(self.folder)), "migraphx": shlex.quote(str(migraphx))}
        self.checkout.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        git = ["git", "-C", self.checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output([*git, *words], text=True).strip()

    def commit(self, *off, subject="Change something", builds=True, every=1):
        """With `every`, the passes are off at only one in so many starts."""
        compile_step = "" if builds else "echo 'program.cpp:7: error: expected a semicolon' >&2; exit 1"
        (self.checkout / "install.sh").write_text(_INSTALL.format(compile=compile_step, **self._places))
        launcher = self.checkout / "with-migraphx"
        launcher.write_text(_LAUNCHER.format(off=",".join(off), every=every, **self._places))
        launcher.chmod(0o755)
        self.git("add", "install.sh", "with-migraphx")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def install(self):
        """Build the checkout as an engineer would, and return the settings that use that build."""
        prefix = self.folder / "installed" / self.git("rev-parse", "HEAD")
        subprocess.run(f"PREFIX={shlex.quote(str(prefix))} {BUILD}", shell=True, cwd=self.checkout, check=True)
        return {"runtimes": {"migraphx-ref": {"prefix": str(prefix), "commit": prefix.name}}}

    @property
    def built(self):
        path = self.folder / "built"
        return path.read_text().split() if path.exists() else []

    @property
    def environment(self):
        """That of the last build."""
        return (self.folder / "environment").read_text()

    def hold(self, commit):
        """Its build waits until this file is removed."""
        path = self.folder / f"hold-{commit}"
        path.touch()
        return path
