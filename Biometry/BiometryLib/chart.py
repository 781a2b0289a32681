"""Renders the report's growth chart for the panel."""

from xml.etree import ElementTree

import qt

from sonoplane.biometry.measurement_set import Biometry
from sonoplane.export.html.growth_chart import render_growth_chart

CHART_WIDTH_PX, CHART_HEIGHT_PX = 270, 230
# The attributes for each SVG class. Qt renders SVG Tiny, which has no style sheets.
CLASS_STYLES = {
    "grid": {"stroke": "#dde2e6", "stroke-width": "0.5"},
    "band": {"fill": "#3b82c4", "fill-opacity": "0.15", "stroke": "#3b82c4", "stroke-width": "0.5"},
    "median": {"fill": "none", "stroke": "#3b82c4"},
    "size": {"fill": "#c2410c", "stroke": "#c2410c"},
    "title": {"font-weight": "bold"},
}


def renderChartPixmap(biometry: Biometry, name: str) -> qt.QPixmap:
    """Render the measurement `name`, which must have a scale, on the growth chart of `biometry`."""
    svg = ElementTree.fromstring(render_growth_chart(biometry.chart, name, biometry.mm[name], biometry.ga_days))
    svg.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "width": str(CHART_WIDTH_PX), "height": str(CHART_HEIGHT_PX)}
    svg.attrib |= {"fill": "#3c4043", "font-size": "6.5", "font-family": "sans-serif"}
    for element in svg:
        element.attrib |= CLASS_STYLES.get(element.get("class", ""), {})
        if element.get("class") == "title":
            element.text = f"{element.text}: mm by weeks"
    svg.insert(0, svg.makeelement("rect", {"width": "999", "height": "999", "fill": "white"}))
    pixmap = qt.QPixmap()
    pixmap.loadFromData(qt.QByteArray(ElementTree.tostring(svg)))
    return pixmap
