"""`wayseal monitor`"""

from wayseal_cli.invocation import group

app = group("")
