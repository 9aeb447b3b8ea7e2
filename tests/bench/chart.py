"""The chart on the docs' performance page."""

_ROW, _LEFT, _LONGEST = 30, 130, 400
_NAMES = {"bare": "bare SQL loop", "celery": "Celery on Redis"}


def bars(rates):
    rows = []
    for place, (label, rate) in enumerate(sorted(rates.items(), key=lambda pair: -pair[1])):
        top, length = 44 + place * _ROW, max(round(_LONGEST * rate / max(rates.values())), 1)
        colour = "#3155d9" if label == "jobyard" else "#aab2c0"
        name = _NAMES.get(label, label)
        rows.append(
            f'<text x="{_LEFT - 10}" y="{top + 15}" text-anchor="end">{name}</text>'
            f'<rect x="{_LEFT}" y="{top}" width="{length}" height="20" rx="3" fill="{colour}"/>'
            f'<text x="{_LEFT + length + 8}" y="{top + 15}">{round(rate, -2):,.0f}</text>\n'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="610" height="{54 + len(rows) * _ROW}" role="img"'
        ' font-family="system-ui, sans-serif" font-size="14" fill="#1b2030">\n'
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>\n'
        '<text x="16" y="27" font-weight="600">No-op jobs a second: jobyard at its defaults, peers tuned</text>\n'
        f"{''.join(rows)}</svg>\n"
    )
