"""The peer of `hmax train` and `hmax predict`: nilearn's Decoder at its defaults, on every core.

Usage: python Testing/benchmarks/decoder.py TRAINING_TABLE TEST_TABLE
"""

import csv
import sys
from pathlib import Path

import nibabel
import numpy as np
from nilearn.decoding import Decoder


def read(table):
    with table.open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    images = [nibabel.load(table.parent / row["file"]) for row in rows]
    arrays = [np.nan_to_num(image.get_fdata(dtype=np.float32)) for image in images]
    return arrays, images[0].affine, np.array([row["group"] for row in rows])


if __name__ == "__main__":
    (training, affine, groups), (tested, _, truth) = (read(Path(table)) for table in sys.argv[1:])
    mean = np.mean(training, axis=0)
    brain = mean > mean.mean()

    def scaled(arrays):
        return [nibabel.Nifti1Image(array / array[brain].mean(), affine) for array in arrays]

    decoder = Decoder(mask=nibabel.Nifti1Image(brain.astype(np.uint8), affine), n_jobs=-1)
    print(np.mean(decoder.fit(scaled(training), groups).predict(scaled(tested)) == truth))
