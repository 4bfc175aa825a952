"""Playback against a real pywb. Opt in with NEWSSUM_PYWB, the bin folder of its own environment."""

import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from pipelines.web.records import Request, Response, header_dict
from pipelines.web.warc import response_record
from tests.servers.web import dead_url

PYWB = os.environ.get("NEWSSUM_PYWB")


@pytest.mark.skipif(not PYWB, reason="set NEWSSUM_PYWB to run against pywb")
@pytest.mark.parametrize("exact", [True, False])
def test_playback(client, site, tmp_path, exact):
    captures = [
        ("/a", 200, [], "2005-01-01T00:00:00Z", b"old"),
        ("/a", 200, [], "2009-03-16T08:15:02Z", b"prop"),
        ("/moved", 301, [("Location", site.url("/a"))], "2009-03-01T00:00:00Z", b""),
        ("/lost", 404, [], "2009-03-01T00:00:00Z", b"lost"),
    ]
    records = [
        response_record(Response(site.url(path), status, header_dict(headers), date, body))
        for path, status, headers, date, body in captures
    ]
    (tmp_path / "in.warc.gz").write_bytes(b"".join(records))
    (tmp_path / "config.yaml").write_text(f"redirect_to_exact: {exact}\n")
    for arguments in (["init", "web"], ["add", "web", "in.warc.gz"]):
        subprocess.run([Path(PYWB, "wb-manager"), *arguments], cwd=tmp_path, check=True)
    port = urlsplit(dead_url()).port
    command = [Path(PYWB, "wayback"), "-b", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            _wait_for(port)
            paths = ["/a", "/moved", "/lost", "/never"]
            near, moved, lost, never = client.all(
                [Request(site.url(path), "archive", "20090314") for path in paths],
                wayback_url=f"http://127.0.0.1:{port}",
            )
        finally:
            server.terminate()
    for outcome in (near, moved):
        assert outcome.archive_url == f"http://127.0.0.1:{port}/web/20090316081502/{site.url('/a')}"
        assert client.body(outcome) == b"prop"
    assert (lost.reason, never.reason) == ("archived_http_404", "no_capture")


def _wait_for(port):
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    pytest.fail("pywb did not start")
