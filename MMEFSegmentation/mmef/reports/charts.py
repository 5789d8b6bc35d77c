"""Matplotlib's figures in a page. Slicer has no Matplotlib, so only the commands import this."""

import io

from matplotlib.figure import Figure

from mmef.reports.markup import Markup, picture


def chart(figure: Figure, description: str) -> Markup:
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return picture(content.getvalue(), description)
