"""The names of the output files that several modules refer to."""

RESULT_FILE_NAME = "result.json"
REPORT_FILE_NAME = "report.html"
OVERLAY_FILE_NAME = "overlay.png"
CALIPERS_FILE_NAME = "calipers.mrk.json"
