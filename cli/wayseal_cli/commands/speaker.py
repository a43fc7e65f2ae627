"""`wayseal speaker`"""

from wayseal_cli.invocation import group

app = group("Enrol users and decide who gave a voice command.")
