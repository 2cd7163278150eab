"""Reproduce the figures on simulated data with no signal in docs/validation.md.

Usage: python Testing/validation/null_studies.py [STUDIES]
"""

import sys

import numpy as np
from array_studies import AGEING, DISEASE, LAYOUT, brains, study

from brainpatterns import api

STUDIES = int(sys.argv[1]) if sys.argv[1:] else 200


def null_study(random, people, gap, visits):
    """The classes lie `gap` standard deviations apart in age. In half the studies, scans show age."""
    ill, person = np.arange(people) % 2, np.repeat(np.arange(people), visits)
    age = random.standard_normal(people) + (gap or 0) * ill
    features = (brains(random, people) + 0.5 * random.integers(2) * age[:, None] * AGEING)[person]
    features += 0.3 * random.standard_normal(features.shape)
    columns = {"group": ill[person], "age": (60 + 8 * age[person]).round(1), "subject": person}
    return study(features, columns, adjust=[] if gap is None else ["age"], seed=int(random.integers(1000)))


def chance():
    for people in (16, 120):
        for gap, visits in ((0, 1), (1, 1), (2, 1), (None, 2)):
            random, found, refused = np.random.default_rng([people, gap or 0, visits]), [], 0
            while len(found) < STUDIES:
                try:
                    own = null_study(random, people, gap, visits).metrics["methods"]["default"]
                except api.InputError:
                    refused += 1  # The classes happened not to overlap in age.
                    continue
                low, high = own["auc_interval"]
                found.append(
                    [
                        own["auc"],
                        own["better_than_chance"],
                        low > 0.5,
                        high < 0.5,
                        own["permutation_p"] <= 0.05,
                    ]
                )
            auc, better, above, below, significant = np.mean(found, axis=0)
            print(
                f"{people} people, {visits} visits, adjusted for age {gap} SD apart: mean AUC "
                f"{auc:.3f}, better than "
                f"chance {better:.1%}; interval above 0.5 {above:.1%}, below {below:.1%}; p <= 0.05 "
                f"{significant:.1%}; "
                f"{refused} more refused",
                flush=True,
            )


def intervals():
    random = np.random.default_rng(0)
    for people in (6, 12, 16, 30, 120):
        covered = {}
        for signal in (0, 0.1, 0.5):
            shares = []
            for _ in range(STUDIES // 2):
                ages = random.uniform(20, 80, people + 100)
                features = brains(random, len(ages)) + signal * (ages[:, None] - 50) / 17 * DISEASE
                low, high = (
                    api.PatternRegressor(LAYOUT)
                    .fit(features[100:], ages[100:])
                    .predict_interval(features[:100])
                    .T
                )
                shares.append(np.mean((low <= ages[:100]) & (ages[:100] <= high)))
            covered[signal] = round(float(np.mean(shares)), 3)
        print(f"{people} people: the 90% interval covers, by strength of signal, {covered}", flush=True)


def rare_class():
    random, recall = np.random.default_rng(0), {}
    for count in (500, 501, 2001):
        ill, found = np.arange(count) < 10, []
        for _ in range(4):
            model = api.PatternClassifier(LAYOUT).fit(
                brains(random, count) + 0.2 * ill[:, None] * DISEASE, ill
            )
            found.append([model.predict(brains(random, 500) + 0.2 * n * DISEASE).mean() for n in (1, 0)])
        recall[count] = np.mean(found, axis=0).round(2).tolist()
    print("10 patients: sensitivity and false positive rate by cohort size,", recall, flush=True)


if __name__ == "__main__":
    intervals()
    rare_class()
    chance()
