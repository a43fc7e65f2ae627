"""`wayseal bvib`"""

from wayseal_cli.invocation import group

app = group("Split learning between vehicles and servers, audited on chain.")
