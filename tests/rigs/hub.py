"""A fake Hugging Face Hub, which also serves plain files under /files/."""

import hashlib
import re
import time
from dataclasses import dataclass

from tests.rigs.server import Reply, Server

TOKEN = "hf_good"


@dataclass
class Repository:
    name: str
    files: dict
    downloads: int = 0
    task: str = "fill-mask"
    gated: bool = False

    @property
    def commit(self):
        return hashlib.sha1(b"".join(self.files.values())).hexdigest()

    @property
    def json(self):
        return {
            "id": self.name,
            "sha": self.commit,
            "downloads": self.downloads,
            "gated": self.gated and "manual",
            "pipeline_tag": self.task,
            "siblings": [{"rfilename": name, "size": len(data)} for name, data in self.files.items()],
        }


class Hub(Server):
    def __init__(self, certificate=None):
        super().__init__(certificate)
        self.fault = None  # is shown each request, and may answer in the Hub's place
        self.repositories, self.files = {}, {}
        self.failures = []  # replies to give first
        self.delay = 0  # seconds that each download takes

    def add(self, name, files, **more):
        self.repositories[name.lower()] = Repository(name, files, **more)
        return self.repositories[name.lower()]

    @property
    def downloads(self):
        return [item.path for item in self.requests if item.verb == "GET" and not item.path.startswith("/api/")]

    def answer(self, request):
        if self.failures:
            return self.failures.pop(0)
        if self.fault and (reply := self.fault(request)):
            return reply
        if request.headers.get("authorization", f"Bearer {TOKEN}") != f"Bearer {TOKEN}":
            return Reply(401, {"error": "expired"}, {"X-Error-Message": 'User Access Token "ci" is expired'})
        if request.path == "/api/whoami-v2":
            return Reply(200, {"type": "user", "name": "acme"})
        if request.path == "/api/models":
            return self._list(request.query)
        if request.path.startswith("/files/"):
            data = self.files.get(request.path.removeprefix("/files/"))
            return data if isinstance(data, Reply) else self._file(request, data, {})
        found = re.fullmatch(r"(/api/models)?/([^/]+/[^/]+)(?:/(?:revision|resolve)/([^/]+)/?(.*))?", request.path)
        repository = self.repositories.get(found[2].lower()) if found else None
        if repository is None:
            return _error(401, "RepoNotFound")
        if found[3] not in (None, "main", repository.commit):
            return _error(404, "RevisionNotFound")
        if found[1]:
            return Reply(200, repository.json)
        if repository.gated:
            return _error(403, "GatedRepo")
        return self._file(request, repository.files.get(found[4]), {"X-Repo-Commit": repository.commit})

    def _file(self, request, data, headers):
        if data is None:
            return _error(404, "EntryNotFound")
        time.sleep(self.delay * (request.verb == "GET"))
        return Reply(200, data, {**headers, "ETag": f'"{hashlib.sha1(data).hexdigest()}"'})

    def _list(self, query):
        found = [
            repository.json
            for repository in sorted(self.repositories.values(), key=lambda repository: -repository.downloads)
            if repository.name.startswith(query.get("author", ""))
            and query.get("pipeline_tag", repository.task) == repository.task
        ]
        return Reply(200, found[: int(query["limit"])])


def _error(status, code):
    return Reply(status, {"error": code}, {"X-Error-Code": code})
