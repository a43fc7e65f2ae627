"""`wayseal video`"""

from wayseal_cli.invocation import group

app = group("Compress video, compare encoders and pick key frames.")
