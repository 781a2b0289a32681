"""The table of a result's measurements, volumes and omissions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import qt

from sonoplane.biometry.growth.charts import format_centile
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.views import QUANTITIES

CENTILE_COLUMN = 2
COLUMN_WIDTH = 5  # in line heights
CHARACTER_WIDTH = 0.5  # in line heights


class Row(NamedTuple):
    """The texts of a row, after its name."""

    value: str
    centile: str
    note: str
    toolTip: str


class MeasurementTable:
    """Writes to a QTableWidget with the columns name, value, centile and note."""

    def __init__(self, widget: Any) -> None:
        self._widget = widget
        self._rowNames: list[str] = []

    @property
    def selectedName(self) -> str | None:
        rowIndices = [item.row() for item in self._widget.selectedItems()]
        return self._rowNames[rowIndices[0]] if rowIndices else None

    def setValues(self, biometry: Biometry, volumesMl: Mapping[str, float | None]) -> None:
        """Replace the rows. The selection is preserved by name."""
        widget, selectedName, rows = self._widget, self.selectedName, _buildRows(biometry, volumesMl)
        if list(rows) != self._rowNames:
            widget.clearSelection()
            self._rowNames, widget.rowCount = list(rows), len(rows)
            if selectedName in rows:
                widget.selectRow(self._rowNames.index(selectedName))
        for rowIndex, (name, row) in enumerate(rows.items()):
            for columnIndex, text in enumerate((name, row.value, row.centile, row.note)):
                if widget.item(rowIndex, columnIndex) is None:
                    widget.setItem(rowIndex, columnIndex, qt.QTableWidgetItem())
                item = widget.item(rowIndex, columnIndex)
                item.setText(text)
                item.setToolTip(row.toolTip)
                item.setTextAlignment(qt.Qt.AlignCenter)
        self._fitToRows(hasCentiles=bool(biometry.centiles))
        widget.visible = bool(rows)

    def _fitToRows(self, *, hasCentiles: bool) -> None:
        widget, rowIndices = self._widget, range(len(self._rowNames))
        lineHeight = widget.fontMetrics().height()
        for rowIndex in rowIndices:
            widget.setRowHeight(rowIndex, lineHeight + 6)
        nameWidth = max([COLUMN_WIDTH, *(CHARACTER_WIDTH * len(name) for name in self._rowNames)])
        for columnIndex, width in enumerate((nameWidth, COLUMN_WIDTH, COLUMN_WIDTH)):
            widget.setColumnWidth(columnIndex, int(width * lineHeight))
        widget.setColumnHidden(CENTILE_COLUMN, nameWidth > COLUMN_WIDTH and not hasCentiles)
        height = sum(map(widget.rowHeight, rowIndices)) + widget.horizontalHeader().sizeHint.height()
        widget.setFixedHeight(height + 2 * widget.frameWidth)


def _buildRows(biometry: Biometry, volumesMl: Mapping[str, float | None]) -> dict[str, Row]:
    centiles, rows = biometry.centiles, {}
    for name, measurement in biometry.measurements.items():
        value = "no scale" if measurement.mm is None else f"{measurement.mm:.1f}"
        state = "review" if measurement.reason else "manual" if measurement.confidence is None else ""
        note = ", ".join(filter(None, [state, measurement.plane and f"on {measurement.plane}"]))
        quantity = QUANTITIES.get(name)
        toolTip = ", ".join(filter(None, [quantity.title, quantity.convention])) if quantity else ""
        rows[name] = Row(value, format_centile(centiles.get(name)), note, toolTip)
    for name, volumeMl in volumesMl.items():
        value = "no scale" if volumeMl is None else f"{volumeMl:.2f} ml"
        rows[name] = Row(value, "", "volume", "The volume of the segment.")
    return rows | {name: Row("", "", "omitted", reason.text) for name, reason in biometry.omitted.items()}
