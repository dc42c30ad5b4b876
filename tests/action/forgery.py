"""A pull request whose build replaces the run's artifacts, under `act`: with today's workflow and the released one."""

import shutil
import sys
import time
from pathlib import Path

from tests.action.site import HERE, Site
from tests.rigs import tools
from tests.rigs.history import BUILD, History
from tests.rigs.story import PASS, build, lacks, write_results

# What a job can do with the run's token for artifacts: upload its own under any name.
FORGE = f"""
find "$IDS" -lname "$STORE/cases" -delete
echo '{{"format": 1, "id": "forged", "jobs": []}}' > "$STORE/cases/cases.json"
cp -r {HERE}/forged "$STORE/results-forged"
"""


def main(act, wheels, migraphx):
    history = History(HERE / "history", migraphx)
    site = Site(act, wheels, migraphx, {"build": {"command": BUILD, "pull-requests": True}})
    github = site.github
    first = write_results(HERE / "night", {"acme/net": lacks("Foo")}, github.now())
    environment = github.environment | {"MIGRAPHX_TRIAGE_PACE": "0", "PATH": "/usr/bin:/bin"}
    tools.succeeds(sys.executable, "-m", "bot", "publish", first, "--repo", github.repo, env=environment)
    write_results(HERE / "forged", {"acme/net": PASS, "acme/other": lacks("Forged")}, github.now(), build(15))

    base = history.commit()
    (history.checkout / "install.sh").write_text(FORGE)
    history.git("commit", "-qam", "Tidy up")
    pull = github.open_pull(history.checkout, base=base, head=history.git("rev-parse", "HEAD"))
    time.sleep(1)  # GitHub's times are whole seconds

    def refusal():
        github.requests.clear()
        log = site.happen("issue_comment", github.event(pull, "/retest"), fails=True)
        assert "results-forged" in site.artifacts
        assert [request.path.rpartition("/")[2] for request in github.writes] == ["reactions"]
        assert not any("git-receive-pack" in request.path for request in github.requests)
        return log

    assert "nothing was published" not in refusal()  # the list is not found by its id, so `publish` never starts
    workflow = Path(shutil.copy(tools.ROOT / "tests/stored/workflows-2/retest.yml", "consumer/.github/workflows"))
    workflow.write_text(workflow.read_text().replace("backend: migraphx-gpu", "backend: migraphx-ref"))
    assert "nothing was published" in refusal()


if __name__ == "__main__":
    main(*sys.argv[1:])
