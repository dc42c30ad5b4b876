"""From a regression to its commit, and to a pull request that mends it, under `act`."""

import sys
import time

from tests.action.site import HERE, Site
from tests.rigs.history import BREAKS_RNN, BUILD, MENDS_PAD, PADDED_CONV, RNN, History
from tests.rigs.story import said


def main(act, wheels, migraphx):
    history = History(HERE / "history", migraphx)
    build = {"command": BUILD, "bisect-regressions": True, "pull-requests": True}
    settings = {"sources": ["hf:acme/conv", "hf:acme/rnn"], "build": build}
    site = Site(act, wheels, migraphx, settings)
    github = site.github
    site.hub.add("acme/conv", {"model.onnx": PADDED_CONV.SerializeToString()})
    site.hub.add("acme/rnn", {"model.onnx": RNN.SerializeToString()})

    history.commit()
    site.configure(settings | history.install())
    site.happen("schedule")
    assert "bisections" not in site.artifacts
    history.commit(builds=False)
    history.commit()
    culprit = history.commit(BREAKS_RNN)
    base = history.commit(BREAKS_RNN)
    github.push(history.checkout, base)
    site.configure(settings | history.install())
    site.happen("schedule")
    padding, _, regression = github.issues.values()
    assert f"**The first bad commit** is {culprit}" in regression.body

    pull = github.open_pull(history.checkout, base=base, head=history.commit(BREAKS_RNN, MENDS_PAD))
    built = history.built
    github.requests.clear()
    site.happen("issue_comment", github.event(pull, "/retest", "stranger"))
    assert github.writes == []
    assert site.artifacts == set()
    assert history.built == built

    event = github.event(pull, "/retest")
    github.push_to_pull(pull, history.checkout, history.commit(BREAKS_RNN, MENDS_PAD, subject="Pushed after review"))
    site.happen("issue_comment", event)
    assert "may have moved" in said(pull)[-1]
    assert site.artifacts == set()
    assert history.built == built

    time.sleep(1)  # GitHub's times are whole seconds
    site.happen("issue_comment", github.event(pull, "/retest"))
    assert f"**Fixes** #{padding.number}.\n- Leaves #{regression.number}." in said(pull)[-1]
    assert padding.state == "open"
    assert site.artifacts == {"cases", "results-build"}
    assert f"HF_HOME={HERE}/cache-pull-requests/" in history.environment


if __name__ == "__main__":
    main(*sys.argv[1:])
