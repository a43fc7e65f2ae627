"""`wayseal console`"""

from wayseal_cli.invocation import group

app = group("")
