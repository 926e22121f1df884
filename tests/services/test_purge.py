"""A service whose MLflow keeps its files in a real S3 bucket."""

import json
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.fs
import pytest
from mlflow import MlflowClient

DENIED = b"<Error><Key>a</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@pytest.fixture
def relay(s3):
    """Stands before the bucket, and can deny a batch of deletes as S3 does. SeaweedFS's policies let a batch pass."""

    class Handler(BaseHTTPRequestHandler):
        def relayed(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if server.denial and self.path.endswith("?delete"):
                status, content = server.denial
                headers = [("Content-Length", str(len(content)))]
            else:
                with closing(HTTPConnection(s3["AWS_ENDPOINT_URL"].removeprefix("http://"))) as bucket:
                    bucket.request(self.command, self.path, body, dict(self.headers))
                    reply = bucket.getresponse()
                    status, headers, content = reply.status, reply.getheaders(), reply.read()
            self.send_response_only(status)
            for name, value in headers:
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = relayed

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.denial = None
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_no_request_is_erased_while_the_bucket_denies_deletes(kit, s3, relay, tmp_path):
    address = f"sqlite:///{tmp_path / 'mlflow.db'}"
    MlflowClient(address).create_experiment("erasure: pets", "s3://lab/models")
    endpoint = f"http://127.0.0.1:{relay.server_port}"
    shell = kit.Shell(tmp_path, **s3 | {"MLFLOW_TRACKING_URI": address, "AWS_ENDPOINT_URL": endpoint})
    keys = {"access_key": s3["AWS_ACCESS_KEY_ID"], "secret_key": s3["AWS_SECRET_ACCESS_KEY"]}
    bucket = pyarrow.fs.S3FileSystem(**keys, region=s3["AWS_REGION"], endpoint_override=s3["AWS_ENDPOINT_URL"])

    def models():
        found = bucket.get_file_info(pyarrow.fs.FileSelector("lab/models", recursive=True))
        return [each.path for each in found if each.base_name == "weights.safetensors"]

    service = {"name": "pets", "data": {}, "model": {"hidden": [8], "epochs": 1}, "method": "retrain"}
    (tmp_path / "pets.yaml").write_text(json.dumps(service))
    shell.run("erasure", "init", "pets.yaml")
    shell.run("erasure", "request", "pets", 3)
    (first,) = models()

    quietly = (200, b"<DeleteResult>" + DENIED + b"</DeleteResult>")
    for relay.denial, words in ((quietly, "allow deletes"), ((403, DENIED), "Access Denied")):
        error = shell.run("erasure", "process", "pets", code=1)
        assert words in error and error.count("\n") == 1
        assert first in models()
        assert json.loads(shell.run("erasure", "receipt", "pets", 3))["state"] == "pending"

    relay.denial = None
    shell.run("erasure", "process", "pets")
    assert len(models()) == 1 and first not in models()
    assert json.loads(shell.run("erasure", "receipt", "pets", 3))["state"] == "erased"
    shell.run("erasure", "verify", "pets")
