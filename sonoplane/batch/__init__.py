"""Resumable processing of many scans into a table, a report per case and a cohort page."""
