"""The five measures, their targets, and the table that shows them."""

from dataclasses import dataclass

from environments import CONTENDERS, PEERS


@dataclass(frozen=True)
class Measure:
    title: str
    """A template over the result's sizes."""
    unit: str
    digits: int
    target: float
    """Toolcrib's figure as a multiple of the best peer's."""
    more_is_better: bool = False

    def show(self, figure: float) -> str:
        return f"{figure:.{self.digits}f} {self.unit}".strip()


MEASURES = {
    "step": Measure("CPU a model step, {tools} tools", "ms", 2, 0.5),
    "wide": Measure("CPU a model step, {wide_tools} tools", "ms", 2, 0.33),
    "load": Measure("Runs a second, {at_once} at once, {delay} ms model", "", 0, 2, more_is_better=True),
    "memory": Measure("Peak memory in that load", "MB", 0, 1),
    "start": Measure("Import, load and first answer", "s", 2, 0.75),
}


def verdicts(figures: dict[str, dict[str, float]]) -> dict[str, dict]:
    """For each measure that was taken of Toolcrib and of a peer."""
    found = {}
    for key, by_name in figures.items():
        measure, peers = MEASURES[key], [name for name in PEERS if name in by_name]
        if peers and "toolcrib" in by_name:
            best = (max if measure.more_is_better else min)(peers, key=by_name.get)
            ratio = by_name["toolcrib"] / by_name[best]
            holds = ratio >= measure.target if measure.more_is_better else ratio <= measure.target
            found[key] = {"best_peer": best, "ratio": round(ratio, 3), "target": measure.target, "holds": holds}
    return found


def table(result: dict) -> str:
    """Markdown that also reads well in a terminal."""
    names = list(result["versions"])
    rows = [["Measure", *(CONTENDERS[name].title for name in names), "Against the best peer", "Target"]]
    for key, by_name in result["figures"].items():
        measure, verdict = MEASURES[key], result["verdicts"].get(key)
        target = f"at {'least' if measure.more_is_better else 'most'} {measure.target:g}x"
        judged = (
            [f"{verdict['ratio']:.2f}x", f"{target}: {'holds' if verdict['holds'] else 'MISSED'}"] if verdict else []
        )
        figures = [measure.show(by_name[name]) for name in names]
        rows.append([measure.title.format(**result["sizes"]), *figures, *(judged or ["", target])])
    rows.append(["Version", *result["versions"].values(), "", ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([*lines, "", f"Measured on {result['machine']}."])
