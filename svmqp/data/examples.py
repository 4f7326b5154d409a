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
