from pathlib import Path

import pytest
from cli_fixtures import _in_an_empty_folder, labelled_scenes, ogive, pictures, trips  # noqa: F401
from report_pages import parsed


@pytest.fixture
def page(ogive):  # noqa: F811
    def made(*arguments):
        ran = ogive("stats", *arguments, "--html", "report.html")
        assert ran.status == 0, ran.err
        return parsed(Path("report.html").read_text("utf-8"))

    return made


@pytest.fixture
def scheduler(tmp_path):
    """The address of a cluster of one worker, in this process."""
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    quiet = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", scheduler_kwargs=quiet, **options
    ) as cluster:
        yield cluster.scheduler_address
