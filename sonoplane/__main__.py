"""The entry point of `python -m sonoplane`."""

import sys

from sonoplane.cli.main import main

sys.exit(main())
