"""`wayseal accident`"""

from wayseal_cli.invocation import group

app = group("")
