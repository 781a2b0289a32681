"""The experiments of Yang 2021 and Zhou 2023, on any directory of labelled scans."""
