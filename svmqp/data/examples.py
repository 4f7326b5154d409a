"""Small built-in samples. They are lopsided and off-centre, because symmetry hides mistakes."""

import numpy as np

from svmqp.data.arrays import Matrix, Vector


def two_clouds(distance: float) -> tuple[Matrix, Vector]:
    """25 points labelled −1 and 15 labelled +1 in the plane, on two sunflower spirals."""
    clouds = []
    for count, centre, stretch in (
        (25, (2, 3), (1.6, 2.1)),
        (15, (2 + distance, 3 + distance / 2), (1.2, 1.5)),
    ):
        steps = np.arange(count) + 0.5
        angles = steps * np.pi * (3 - np.sqrt(5))
        disc = np.sqrt(steps / count)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        clouds.append(np.round(np.add(centre, disc * stretch), 2))
    return np.vstack(clouds), np.repeat([-1.0, 1.0], [25, 15])


def built_in_samples() -> dict[str, tuple[Matrix, Vector]]:
    return {"overlapping": two_clouds(1.6), "separable": two_clouds(3.4)}


def control_samples() -> dict[str, tuple[Matrix, Vector, Vector | None]]:
    """Points, labels and weights that trouble no solver, so that a disagreement on them is real."""
    samples = built_in_samples()
    X, y = samples["separable"]
    # Swapped labels turn the sign of b, and unequal weights tell each point's penalty from their mean.
    weighted = X, -y, 0.25 + np.arange(len(y)) % 4 / 2
    return {name: (*sample, None) for name, sample in samples.items()} | {"weighted": weighted}
