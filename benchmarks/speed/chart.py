"""The result as a small SVG. Its colours read on a light page and on a dark one."""

from html import escape

from environments import CONTENDERS
from table import MEASURES

_PANEL, _LABEL, _BAR, _ROW = 440, 132, 210, 20
_OURS, _GREY = "#d9650d", "#768390"


def chart(result: dict) -> str:
    panel_height = 44 + _ROW * len(result["versions"])
    parts = []
    for index, (key, by_name) in enumerate(result["figures"].items()):
        measure = MEASURES[key]
        left, top = index % 2 * _PANEL + 8, index // 2 * panel_height + 18
        title = escape(measure.title.format(**result["sizes"]))
        better = f'<tspan font-weight="400" font-size="11"> ({"more" if measure.more_is_better else "less"} is better)'
        parts.append(f'<text x="{left}" y="{top}" font-size="13" font-weight="600">{title}{better}</tspan></text>')
        for row, (name, figure) in enumerate(by_name.items(), 1):
            y, width = top + row * _ROW, max(figure / max(by_name.values()) * _BAR, 1.5)
            ours = f' fill="{_OURS}" font-weight="700"' if name == "toolcrib" else ""
            hollow = f' fill="none" stroke="{_GREY}"' if name == "aiohttp" else ""
            parts += [
                f'<g{ours}><text x="{left}" y="{y}">{CONTENDERS[name].title}</text>',
                f'<rect x="{left + _LABEL}" y="{y - 11}" width="{width:.1f}" height="13" rx="1"{hollow}/>',
                f'<text x="{left + _LABEL + width + 6:.1f}" y="{y}">{measure.show(figure)}</text></g>',
            ]
    width, height = 2 * _PANEL, (len(result["figures"]) + 1) // 2 * panel_height - 16
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{_GREY}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {style} role="img"><title>Toolcrib beside its peers</title>'
    )
    return "\n".join([head, *parts, "</svg>", ""])
