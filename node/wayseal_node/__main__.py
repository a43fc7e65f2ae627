"""`python -m wayseal_node FOLDER` runs a node without loading the command line."""

import sys
from pathlib import Path

from wayseal_node.server.run import run_node
from wayseal_protocol.errors import WaysealError

try:
    run_node(Path(sys.argv[1]))
except (WaysealError, OSError) as error:
    sys.exit(f"error: {error}")
