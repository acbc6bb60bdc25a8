"""An SVG bar chart. Its colours are mid-tones on no background, so it suits light and dark pages alike."""

from html import escape

from report import TITLES

OURS, THEIRS, INK = "#2f81f7", "#9aa0a6", "#767d86"
WIDTH, LEFT, LONGEST, TOP, ROW, BAR = 720, 104, 480, 58, 34, 12


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def bar(y: int, length: float, colour: str, label: str) -> str:
    shape = f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="{BAR}" rx="2" fill="{colour}"/>'
    return shape + text(LEFT + length + 6, y + BAR - 2, label, f'fill="{OURS}" font-weight="bold"' * (colour == OURS))


def draw(seconds: dict[str, dict[str, float]], mb: int) -> str:
    """`seconds` has each workload's time by engine. Each pair of bars is scaled to its slower one."""
    title = f"Time for {mb} MB: mrrun and the fastest of DuckDB, ClickHouse and Polars"
    shapes = [
        text(8, 20, title, 'font-size="15" font-weight="bold"'),
        text(8, 39, "Shorter is better. Each pair of bars has its own scale."),
    ]
    for row, (workload, times) in enumerate(seconds.items()):
        y, ours = TOP + row * ROW, times["mrrun"]
        theirs, peer = min((time, name) for name, time in times.items() if name != "mrrun")
        scale = LONGEST / max(ours, theirs)
        shapes += [
            text(LEFT - 10, y + BAR + 5, workload, 'text-anchor="end" font-size="13"'),
            bar(y, ours * scale, OURS, f"mrrun {ours:.2f} s, {theirs / ours:.1f}x"),
            bar(y + BAR + 1, theirs * scale, THEIRS, f"{TITLES.get(peer, peer)} {theirs:.2f} s"),
        ]
    height = TOP + len(seconds) * ROW
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    head += f' role="img" font-family="sans-serif" font-size="11" fill="{INK}"><title>{title}</title>'
    return "\n".join([head, *shapes, "</svg>\n"])
