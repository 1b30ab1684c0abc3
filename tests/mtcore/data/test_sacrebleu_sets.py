"""sacreBLEU's test sets. Its own code downloads them, from a server that the tests start."""

import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from sacrebleu.dataset import DATASETS

from mtcore.config.local_resolver import LocalResolver
from mtcore.core.errors import InputError
from mtcore.core.languages import Direction
from mtcore.data.corpus import Corpus
from mtcore.data.sacrebleu_sets import sacrebleu_files, sacrebleu_names
from mtcore.reporting.reporter import Reporter
from mtcore.runtime.cache import Cache

# sacreBLEU unpacks without a filter, and Python warns about that.
pytestmark = pytest.mark.filterwarnings("ignore:Python 3.14 will:DeprecationWarning")

EN_DE = Direction("en", "de")
ROWS = [("It rains.", "Es regnet."), ("Good night.", "Gute Nacht.")]


def segments(side):
    return "".join(f'<seg id="{n}">{row[side]}</seg>\n' for n, row in enumerate(ROWS, 1))


def sgml(side):
    return f'<doc sysid="ref" docid="d" genre="news" origlang="en">\n{segments(side)}</doc>\n'


# The files of each set's archive, as the real archive names them.
CONTENTS = {
    "wmt14": {
        "test/newstest2014-deen-src.en.sgm": sgml(0),
        "test/newstest2014-deen-ref.de.sgm": sgml(1),
    },
    # sacreBLEU scores this set against reference A only.
    "wmt22": {
        "wmt22-news-systems-1.1/xml/wmttest2022.en-de.all.xml": (
            f'<dataset><doc id="d" origlang="en"><src lang="en">{segments(0)}</src>'
            f'<ref lang="de" translator="A">{segments(1)}</ref>'
            f'<ref lang="de" translator="B">{segments(0)}</ref>'
            f'<hyp lang="de" system="online">{segments(0)}</hyp></doc></dataset>'
        )
    },
}


def tar_bytes(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


ARCHIVES = {f"/{name}.tgz": tar_bytes(files) for name, files in CONTENTS.items()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body, fault = ARCHIVES[self.path], self.server.fault
        self.send_response(503 if fault == "busy" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"cut off": body[:50], "damaged": body[::-1]}.get(fault, body))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """Only each set's address, checksum and cache folder are changed."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault = [], None
        for name in CONTENTS:
            path = f"/{name}.tgz"
            changes = {
                "data": [f"http://127.0.0.1:{server.server_port}{path}"],
                "md5": [hashlib.md5(ARCHIVES[path]).hexdigest()],
                "_outdir": str(tmp_path / name),
                "_rawdir": str(tmp_path / name / "raw"),
            }
            for attribute, value in changes.items():
                monkeypatch.setattr(DATASETS[name], attribute, value)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", CONTENTS)
def test_a_test_set_is_downloaded_once_and_imported(host, import_files, name):
    for direction in (EN_DE, Direction("eng_Latn", "de-DE")):
        assert import_files(sacrebleu_files(name, direction)).rows == ROWS
    assert host.requests == [f"/{name}.tgz"]


def test_a_spec_on_the_command_line_can_name_a_test_set(tmp_path):
    resolver = LocalResolver(Cache(tmp_path / "cache"), Reporter(lambda event: None))
    corpus = Corpus(resolver.corpus("sacrebleu:wmt22", EN_DE))
    assert [(segment.source, *segment.references) for segment in corpus] == ROWS


def test_the_api_imports_a_test_set_by_its_name(client, user, stored):
    client.force_login(user)
    fields = {"sacrebleu": "wmt14", "source_lang": "en", "target_lang": "de"}
    dataset = client.post("/api/v1/datasets/", fields).json()
    rows = client.get(f"/api/v1/datasets/{dataset['id']}/segments/").json()["results"]
    assert [(row["source"], row["reference"]) for row in rows] == ROWS


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("busy", "could not download wmt22.*503"),
        ("cut off", "could not download wmt22"),
        ("damaged", "could not verify its download of wmt22"),
    ],
)
def test_a_failed_download_names_its_cause_and_can_be_tried_again(host, import_files, fault, cause):
    host.fault = fault
    with pytest.raises(InputError, match=cause):
        sacrebleu_files("wmt22", EN_DE)
    host.fault = None
    assert import_files(sacrebleu_files("wmt22", EN_DE)).rows == ROWS


def test_names_are_listed_by_direction():
    assert {"wmt14", "wmt22"} <= set(sacrebleu_names(EN_DE)) < set(sacrebleu_names())


@pytest.mark.parametrize(
    ("name", "target", "cause"),
    [("wmt99", "de", "no test set 'wmt99'.*wmt14"), ("wmt14", "sw", "wmt14 has no en-sw")],
)
def test_an_unknown_name_or_direction_is_refused(name, target, cause):
    with pytest.raises(InputError, match=cause):
        sacrebleu_files(name, Direction("en", target))
