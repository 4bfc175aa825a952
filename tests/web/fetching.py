"""What the fetching tests share."""

import io
import shutil
import ssl
import subprocess
from dataclasses import replace

import pytest
from warcio import StatusAndHeaders, WARCWriter

from pipelines.web.fetcher import Fetcher
from pipelines.web.records import Request
from pipelines.web.settings import Network
from pipelines.web.store import PageStore, read_body

QUICK = Network(
    contact="tester@example.org",
    allow_private=True,
    host_delay=0,
    archive_rate=1000,
    index_rate=1000,
    archive_pause=0.2,
    backoff=0.01,
    retries=1,
    outage_pause=0.05,
    outage_limit=5,
)


class Client:
    """Each call is a separate run over the same store."""

    def __init__(self, folder, archive_url):
        self.folder = folder
        self.network = replace(QUICK, wayback_url=archive_url)

    def all(self, requests, refresh=False, **settings):
        requests = [Request(r) if isinstance(r, str) else r for r in requests]
        network = replace(self.network, **settings)
        with PageStore(self.folder) as store, Fetcher(store, network) as fetcher:
            return list(fetcher.fetch(requests, refresh).values())

    def one(self, request, **settings):
        return self.all([request], **settings)[0]

    def verdict(self, request, **settings):
        outcome = self.one(request, **settings)
        return outcome.status, outcome.reason

    def body(self, outcome):
        return read_body(self.folder, outcome.record)


def certificate(folder):
    """A new self-signed certificate for 127.0.0.1: its file, and a server's TLS context."""
    if not shutil.which("openssl"):
        pytest.skip("needs the openssl command")
    folder.mkdir(exist_ok=True)
    pem, key = folder / "site.pem", folder / "site.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=site "
        "-addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*command.split(), "-keyout", key, "-out", pem], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    return pem, tls


def write_warc(path, responses):
    with path.open("wb") as file:
        writer = WARCWriter(file)
        for url, status, headers, body in responses:
            http = StatusAndHeaders(f"{status} X", list(headers.items()), "HTTP/1.1")
            record = writer.create_warc_record(
                url, "response", io.BytesIO(body), len(body), http_headers=http
            )
            writer.write_record(record)
    return path
