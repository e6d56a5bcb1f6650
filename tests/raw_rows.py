"""Made-up rows with the column types and blanks that real tables have."""

import numpy as np
import pandas as pd

FILLER = [f"{a}{b}" for a in ("ro", "ta", "mi", "su", "ke", "lo") for b in ("n", "ra", "st", "vel", "m")]


def bookings(n, seed=0):
    """A table of hotel bookings, and their prices."""
    rng = np.random.default_rng(seed)
    nights, city = rng.integers(1, 9, n), rng.choice(["Oslo", "Rome", "Lima", "Pune"], n)
    arrival = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(730, size=n), "D")
    room = rng.choice(["suite", "twin", "single"], n)
    table = pd.DataFrame(
        {
            "nights": nights.astype(float),
            "guests": rng.integers(1, 5, n),
            "city": city,
            "floor": pd.Categorical(rng.integers(1, 4, n)),
            "member": rng.random(n) < 0.3,
            "arrival": arrival,
            "booked": (arrival - pd.to_timedelta(rng.integers(2000, size=n), "h")).tz_localize("UTC"),
            "wait": pd.to_timedelta(rng.integers(600, size=n), "s"),
            "note": [" ".join([kind, *rng.choice(FILLER, 3)]) for kind in room],
        }
    )
    price = 20 * nights + 60 * (city == "Oslo") + 50 * (room == "suite") + 30 * (arrival.day_of_week >= 5)
    for column in "nights", "city", "floor", "booked", "note":
        table[column] = table[column].mask(rng.random(n) < 0.1)
    return table, price + rng.normal(0, 5, n)


def reviews(n, seed=0):
    """Short texts, and the balance of their good and bad words."""
    rng = np.random.default_rng(seed)
    moods = {"great": 1, "lovely": 1, "fine": 0.5, "dull": -0.5, "awful": -1, "broken": -1}
    chosen = [rng.choice(list(moods), 2, replace=False) for _ in range(n)]
    texts = [" ".join([*words, *rng.choice(FILLER, 5)]) for words in chosen]
    return texts, np.array([sum(moods[word] for word in words) for words in chosen], float)
