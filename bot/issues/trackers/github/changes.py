"""Reading one of GitHub's lists in the order of last change, from a given time on."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from bot.core.records.base import LONG_AGO, now
from bot.issues.trackers.github.api import Api, JsonObject, next_page
from bot.issues.trackers.protocol import Page

_TICK = timedelta(seconds=1)  # GitHub's times have no fractions


def time_of(data: JsonObject, key: str) -> datetime:
    timestamp = data.get(key)
    if not timestamp:
        return LONG_AGO
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00"))  # Python 3.10 cannot read the Z


def changes(api: Api, url: str, since: datetime, **filters: str) -> Iterator[Page[JsonObject]]:
    """Each page is asked for by time. An item that changes meanwhile would shift numbered pages, and hide another."""
    started = now()
    link = ""
    while True:
        reply = api.page(link) if link else api.first_page(url, **filters, **_from(since))
        times = [time_of(item, "updated_at") for item in reply.data]
        newest = max([since, *times])
        link = next_page(reply)
        if not link:
            has_passed = bool(times) and newest + _TICK < started  # so nothing more can change in that second
            yield Page(items=reply.data, next_since=newest + _TICK * has_passed, is_last=True)
            return
        yield Page(items=reply.data, next_since=newest, is_last=False)
        if newest > since and times == sorted(times) and times[0] < newest:
            link = ""
        since = newest


def _from(since: datetime) -> dict[str, str]:
    query = {"sort": "updated", "direction": "asc"}
    if since > LONG_AGO:
        query["since"] = f"{since:%Y-%m-%dT%H:%M:%SZ}"
    return query
