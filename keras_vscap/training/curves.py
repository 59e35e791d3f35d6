"""A picture of a run's history."""

from pathlib import Path

PANELS = {
    "Loss": ("loss", "val_loss"),
    "Reward": ("reward", "baseline"),
    "Validation scores": ("val_CIDEr", "val_BLEU-4"),
}


def draw_curves(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and needed only when a run ends

    panels = {title: names for title, names in PANELS.items() if any(names[0] in logs for logs in history)}
    figure = Figure(figsize=(4.5 * len(panels), 3.5), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name in names:
            if points := [(logs["epoch"], logs[name]) for logs in history if name in logs]:
                axes.plot(*zip(*points, strict=True), marker="o", markersize=3, label=name)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=120)
