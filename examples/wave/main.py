"""Recovers a map of wave speeds from what receivers around it record: full-waveform inversion."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import torch
from built import load_examples
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

SIZE = 64  # Cells along each side.
SHOTS = 8
TIME_STEPS = 160
BACKGROUND = 0.45  # The speed in cells per time step. The scheme is stable up to 0.61.

Step = Callable[[Tensor, Tensor, Tensor], Tensor]


def plain_step(now: Tensor, before: Tensor, reach: Tensor) -> Tensor:
    """examples::wave_step in plain PyTorch."""
    p = functional.pad(now, [2] * 4)
    near = p[:, 1:-3, 2:-2] + p[:, 3:-1, 2:-2] + p[:, 2:-2, 1:-3] + p[:, 2:-2, 3:-1]
    far = p[:, :-4, 2:-2] + p[:, 4:, 2:-2] + p[:, 2:-2, :-4] + p[:, 2:-2, 4:]
    return 2 * now - before + reach * (-5 * now + 4 / 3 * near - far / 12)


def bump(y: Tensor | float, x: Tensor | float, width: float) -> Tensor:
    cells = torch.arange(SIZE)
    return torch.exp(-((cells[:, None] - y) ** 2 + (cells - x) ** 2) / (2 * width**2))


def on_a_ring(count: int) -> tuple[Tensor, Tensor]:
    angles = torch.arange(count) * 2 * torch.pi / count
    return SIZE * (0.5 + 0.42 * angles.sin()), SIZE * (0.5 + 0.42 * angles.cos())


def record(step: Step, speed: Tensor) -> Tensor:
    """Each shot starts as a pulse at rest. Gives the pressure at the receivers over time."""
    y, x = on_a_ring(SHOTS)
    now = before = bump(y[:, None, None], x[:, None, None], 2)
    y, x = on_a_ring(64)
    receivers, reach, traces = y.long() * SIZE + x.long(), speed**2, []
    for moment in range(TIME_STEPS):
        now, before = step(now, before, reach), now
        if moment % 4 == 3:
            traces.append(now.flatten(1).index_select(1, receivers))
    return torch.stack(traces)


def invert(step: Step, observed: Tensor, iterations: int) -> tuple[Tensor, float]:
    """Gives the speeds, and the seconds that an iteration takes."""
    coarse = torch.full((1, 1, 16, 16), BACKGROUND, requires_grad=True)  # It keeps the map smooth.
    optimizer = torch.optim.Adam([coarse], lr=0.004, betas=(0.7, 0.99))

    def speed() -> Tensor:
        return functional.interpolate(coarse, SIZE, mode="bicubic")[0, 0]

    start = time.perf_counter()
    for iteration in range(1, iterations + 1):
        misfit = (record(step, speed()) - observed).square().sum()
        optimizer.zero_grad()
        torch.autograd.backward(misfit)
        optimizer.step()
        if iteration in (1, iterations) or iteration % 10 == 0:
            print(f"  iteration {iteration:3}: misfit {misfit.item():.5f}", flush=True)
    return speed().detach(), (time.perf_counter() - start) / iterations


def draw(path: Path, true: Tensor, recovered: Tensor) -> None:
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, title, speed in zip(panels, ("True", "Recovered"), (true, recovered), strict=True):
        image = axes.imshow(speed, "RdBu_r", vmin=BACKGROUND - 0.05, vmax=BACKGROUND + 0.05)
        axes.plot(*reversed(on_a_ring(SHOTS)), "k*")
        axes.set_title(title)
    figure.colorbar(image, ax=panels, label="speed, in cells per time step")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("wave.png"))
    picture = parser.parse_args().picture
    if not picture.parent.is_dir():
        parser.error(f"there is no folder {picture.parent}")

    wave_step = load_examples().wave_step
    true = BACKGROUND + 0.05 * bump(24, 25, 5) - 0.04 * bump(39, 38, 6)
    observed = record(wave_step, true)
    print("With opwright:")
    recovered, ours = invert(wave_step, observed, 30)
    print("The first iterations in plain PyTorch:")
    _, plain = invert(plain_step, observed, 10)
    draw(picture, true, recovered)

    error = ((recovered - true).norm() / (true - BACKGROUND).norm()).item()
    print(f"The recovered anomaly is within {error:.0%} of the true one. See {picture}.")
    print(f"An iteration takes {ours * 1e3:.0f} ms, and {plain * 1e3:.0f} ms in plain PyTorch.")
    if not error < 0.3:
        raise SystemExit("the model was not recovered")


if __name__ == "__main__":
    main()
