"""Requests to servers outside the cluster's API, after `Plugin.may_use_http`.

    entry = http.get("https://vault.example/v1/secret/data/shop", credential="vault-token").raise_for_status().json()

Every status is a `Response`, and a redirect is not followed. A request that gets no reply raises `ApiError`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import urlencode, urlsplit

from wit_world.imports import http

from .errors import Error
from .host import call, encode, milliseconds, strings


class Options(TypedDict, total=False):
    params: Mapping[str, Any]
    """Added to the URL's query, except for those that are None."""
    headers: Mapping[str, str]
    json: Any
    """The body, as JSON."""
    data: bytes | str | Mapping[str, Any]
    """The body as it is, or the fields of a form."""
    credential: str | Sequence[str]
    """What the host is to attach, by its name in `allow.http`: a Secret's key, a certificate or a token."""
    timeout: timedelta


class HttpError(Error):
    """From `raise_for_status`."""

    def __init__(self, response: "Response") -> None:
        # The rest of the URL, like the body, may be a secret.
        super().__init__(f"{urlsplit(response.url).hostname} answered {response.status_code}")
        self.response = response


class Headers(Mapping[str, str]):
    """A name may be in any case. The values of one that is repeated are joined by commas."""

    def __init__(self, raw: Sequence[tuple[str, bytes]]) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in raw:
            self._values.setdefault(name, []).append(value.decode("latin-1"))

    def __getitem__(self, name: str) -> str:
        return ", ".join(self._values[name.lower()])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True, repr=False)
class Response:
    url: str
    status_code: int
    raw_headers: list[tuple[str, bytes]]
    content: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status_code < 300

    @property
    def headers(self) -> Headers:
        return Headers(self.raw_headers)

    @property
    def text(self) -> str:
        """The body as UTF-8."""
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)

    def raise_for_status(self) -> Self:
        """Raises `HttpError`, which the host retries, unless the status is in the 200s."""
        if not self.ok:
            raise HttpError(self)
        return self


def request(method: str, url: str, **options: Unpack[Options]) -> Response:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"a request has no option {min(unknown)!r}")
    if options.get("params"):
        parts = urlsplit(url)
        query = "&".join(filter(None, [parts.query, _form(options["params"])]))
        url = parts._replace(query=query).geturl()
    body, headers = _body(options)
    headers |= {name.lower(): value for name, value in options.get("headers", {}).items()}
    credentials = options.get("credential", ())

    outgoing = http.Request(method.upper(), str(url))
    for name, value in headers.items():
        outgoing.add_header(name, value.encode())
    for name in strings("credential", [credentials] if isinstance(credentials, str) else credentials):
        outgoing.add_credential(name)
    if "timeout" in options:
        outgoing.set_timeout(milliseconds(options["timeout"]))
    reply = call(outgoing.send, body)
    return Response(url, reply.status, reply.headers, reply.body)


def _body(options: Options) -> tuple[bytes, dict[str, str]]:
    if "json" in options:
        return encode(options["json"]), {"content-type": "application/json"}
    data = options.get("data", b"")
    if isinstance(data, Mapping):
        return _form(data).encode(), {"content-type": "application/x-www-form-urlencoded"}
    return data.encode() if isinstance(data, str) else bytes(data), {}


def _form(fields: Mapping[str, Any]) -> str:
    return urlencode({name: value for name, value in fields.items() if value is not None}, doseq=True)


def get(url: str, **options: Unpack[Options]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[Options]) -> Response:
    return request("POST", url, **options)


def put(url: str, **options: Unpack[Options]) -> Response:
    return request("PUT", url, **options)


def patch(url: str, **options: Unpack[Options]) -> Response:
    return request("PATCH", url, **options)


def delete(url: str, **options: Unpack[Options]) -> Response:
    return request("DELETE", url, **options)
