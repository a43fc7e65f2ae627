"""`wayseal cabin`"""

from wayseal_cli.invocation import group

app = group("Train, evaluate and calibrate the models that watch a cabin.")
