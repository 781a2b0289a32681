"""HTML pages for a case and for a cohort."""
