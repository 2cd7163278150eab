"""Simulated scans and a stand-in for AAL, made from the ready-made mean brains, for the tests."""

import io
import tarfile
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from brainpatterns import api
from brainpatterns.atlas.aal import AAL_CODES
from brainpatterns.geometry.resample import resample
from brainpatterns.geometry.volume import Grid
from brainpatterns.preprocess.registration import pose

GRID = Grid.covering(np.array([[-96.0, -130, -90], [96, 96, 106]]), 2.0)
PLACES = GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1))


def motion(seed):
    random = np.random.default_rng(seed)
    matrix = pose(random.uniform(-12, 12, 3), random.uniform(0.9, 1), np.zeros(3))
    matrix[:3, 3] = random.uniform(-30, 30, 3)
    return matrix


def unaligned(array, seed=0):
    noise = 1 + 0.01 * np.random.default_rng(seed).standard_normal(GRID.shape)
    return api.Volume((array * noise).astype(np.float32), motion(seed) @ GRID.affine, f"scan {seed}")


def near(*centre, width):
    return np.exp(-0.5 * np.sum(((PLACES - centre) / width) ** 2, axis=-1))


@cache
def t1_head():
    brain = resample(api.read_volume("builtin:t1"), GRID).array
    distance = 2 * ndimage.distance_transform_edt(brain < 300)
    return brain + 1100 * ((distance > 8) & (distance < 14))


def fdg(left_loss=0.0):
    loss = near(-47, -58, 38, width=16) + near(-58, -40, -10, width=16) + near(0, -54, 34, width=11)
    return resample(api.read_volume("builtin:fdg"), GRID).array * (1 - left_loss * loss)


@cache
def aal_labelmap(mirrored=False):
    """A brain shared out among the centres of AAL's regions, as the bytes of a NIfTI file."""
    brain = api.load_model("builtin:fdg-ad-pattern").reference.template
    places = brain.grid.to_world(np.argwhere(brain.array)) * [-1 if mirrored else 1, 1, 1]
    distance, nearest = KDTree(list(AAL_CODES.centres.values())).query(places)
    labels = np.zeros(brain.array.shape, np.int16)
    labels[brain.array > 0] = np.array(list(AAL_CODES.centres))[nearest] * (distance < 18)
    return nibabel.Nifti1Image(labels, brain.affine).to_bytes()


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as file:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            file.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def makers_archive():
    return archive({"aal/readme.txt": b"AAL", "aal/atlas/AAL.nii": aal_labelmap()})


@contextmanager
def aal_server():
    """On loopback. Its `status`, `content` and the bytes `withheld` from that can be changed."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            running.asked += 1
            self.send_response(running.status)
            self.send_header("Content-Length", str(len(running.content) + running.withheld))
            self.end_headers()
            self.wfile.write(running.content)

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.asked, running.status, running.content, running.withheld = 0, 200, makers_archive(), 0
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        running.address = f"http://127.0.0.1:{running.server_port}/aal.tar.gz"
        yield running
        running.shutdown()
