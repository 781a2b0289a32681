collect_ignore = ["integration"]  # run by test_extension.py
