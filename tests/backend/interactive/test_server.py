"""The long-lived process, through its pipes."""

import json
import subprocess

import numpy as np
import pytest

from tests.backend.commands import command_line
from tests.backend.detections import scene
from tests.backend.rasters import write_raster


class Client:
    def __init__(self):
        self.process = subprocess.Popen(
            command_line("serve"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, **message):
        print(json.dumps(message, default=str), file=self.process.stdin, flush=True)

    def until(self, number, *kinds):
        events = map(json.loads, self.process.stdout)
        kinds = kinds or ("reply", "error", "cancelled")
        return next(event for event in events if event["id"] == number and event["event"] in kinds)


@pytest.fixture
def client():
    client = Client()
    with client.process:
        yield client
    assert client.process.returncode == 0, "it ends when its input closes"


def test_bad_requests_are_errors_and_it_goes_on(client):
    print("not json", file=client.process.stdin, flush=True)
    assert "JSON object" in client.until(None)["text"]
    for name, parameters, message in (
        ("os.system", {}, "no request os.system"),
        ("result.summary", {}, "no request result.summary"),
        ("models.card", {"model": "oaks"}, "There is no model oaks"),
        ("models.card", {}, "Missing required argument"),
    ):
        client.send(id=1, request=name, parameters=parameters)
        assert message in client.until(1)["text"]
    client.send(id=2, request="models.card", parameters={"model": "tree-crowns"})
    assert client.until(2)["value"]["classes"] == ["tree"]


def test_a_long_request_blocks_no_other_and_can_be_cancelled(client, tmp_path, squares_model):
    raster = write_raster(tmp_path / "a.tif", np.tile(scene(), (12, 8, 1)))
    arguments = [
        raster,
        "--model",
        squares_model,
        "--out",
        tmp_path / "o.gpkg",
        "--resolution",
        "0.1",
        "--no-checkpoint",
    ]
    client.send(id=1, request="commands.run", parameters={"name": "detect", "arguments": arguments})
    client.until(1, "progress")
    client.send(id=2, request="commands.choices")
    assert "point" in client.until(2)["value"]["geometries"]
    client.send(cancel=1)
    assert client.until(1)["event"] == "cancelled"
    assert list(tmp_path.iterdir()) == [raster]
