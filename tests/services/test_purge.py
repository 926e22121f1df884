"""Purging a service's models, and removing a study, from a real S3 bucket that denies deletes."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.fs
import pytest
from mlflow import MlflowClient

DENIED = b"<Error><Key>a</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
QUIETLY = (200, b"<DeleteResult>" + DENIED + b"</DeleteResult>")  # as S3 denies a batch


@pytest.fixture
def relay(s3):
    """Stands before the bucket, and answers deletes with its `denial`. SeaweedFS's policies let a batch pass."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def body(self):
            if self.headers.get("Transfer-Encoding") != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            chunks = b""
            size = None
            while size != 0:
                line = self.rfile.readline()
                size = int(line, 16)
                chunks += line + self.rfile.read(size + 2)
            return chunks

        def relayed(self):
            body = self.body()
            deletes = self.path.endswith("?delete") or self.command == "DELETE"
            if server.denial and deletes and server.denies(self.path):
                status, content = server.denial
                headers = {}
            else:
                with closing(HTTPConnection(s3["AWS_ENDPOINT_URL"].removeprefix("http://"))) as bucket:
                    bucket.request(self.command, self.path, body, dict(self.headers))
                    reply = bucket.getresponse()
                    status, headers, content = reply.status, dict(reply.getheaders()), reply.read()
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(content)} | headers).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relayed

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.denial = None
        server.denies = lambda path: True
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def shell(kit, s3, relay, prefect_server, tmp_path):
    address = f"sqlite:///{tmp_path / 'mlflow.db'}"
    for experiment, folder in (("erasure: pets", "models"), ("tiny", "reports")):
        MlflowClient(address).create_experiment(experiment, f"s3://lab/{folder}")
    endpoint = f"http://127.0.0.1:{relay.server_port}"
    return kit.Shell(tmp_path, **prefect_server, **s3 | {"MLFLOW_TRACKING_URI": address, "AWS_ENDPOINT_URL": endpoint})


@pytest.fixture
def files_in(s3):
    keys = {"access_key": s3["AWS_ACCESS_KEY_ID"], "secret_key": s3["AWS_SECRET_ACCESS_KEY"]}
    bucket = pyarrow.fs.S3FileSystem(**keys, region=s3["AWS_REGION"], endpoint_override=s3["AWS_ENDPOINT_URL"])

    def files(folder):
        found = bucket.get_file_info(pyarrow.fs.FileSelector(f"lab/{folder}", allow_not_found=True, recursive=True))
        return [each.path for each in found if each.is_file]

    return files


def test_no_request_is_erased_while_the_bucket_denies_deletes(shell, relay, files_in, tmp_path):
    def models():
        return [path for path in files_in("models") if path.endswith("weights.safetensors")]

    service = {"name": "pets", "data": {}, "model": {"hidden": [8], "epochs": 1}, "method": "retrain"}
    (tmp_path / "pets.yaml").write_text(json.dumps(service))
    shell.run("erasure", "init", "pets.yaml")
    shell.run("erasure", "request", "pets", 3)
    (first,) = models()

    for relay.denial, words in ((QUIETLY, "allow deletes"), ((403, DENIED), "Access Denied")):
        error = shell.run("erasure", "process", "pets", code=1)
        assert words in error and error.count("\n") == 1
        assert first in models()
        assert json.loads(shell.run("erasure", "receipt", "pets", 3))["state"] == "pending"

    relay.denial = None
    shell.run("erasure", "process", "pets")
    assert len(models()) == 1 and first not in models()
    assert json.loads(shell.run("erasure", "receipt", "pets", 3))["state"] == "erased"
    shell.run("erasure", "verify", "pets")


def test_a_study_is_not_called_removed_while_the_bucket_keeps_its_files(s3, shell, relay, files_in, tiny, tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps(tiny(seeds=1)))
    shell.run("run", "tiny.yaml", **s3)
    record = files_in("store/record")
    for relay.denial, relay.denies, kept in (
        ((204, b""), lambda path: "/train/" in path, "store/train"),
        ((403, DENIED), lambda path: "/train/" in path, "store/train"),
        (QUIETLY, lambda path: path.endswith("?delete"), "reports"),
    ):
        error = shell.run("remove", "tiny", code=1)
        assert "allow deletes" in error and error.count("\n") == 1
        assert files_in(kept) and files_in("store/record") == record

    relay.denial = None
    shell.run("remove", "tiny")
    assert files_in("store") == files_in("reports") == []
