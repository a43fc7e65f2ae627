"""Sizes that every node and client must agree on. `docs/limits.md` lists them for users."""

KIB = 1 << 10
MIB = 1 << 20

CHUNK_BYTES = MIB
"""A payload's digest is the Merkle root over chunks of this size."""

MAX_CALL_BYTES = 96 * KIB
"""A member's transaction header."""

MAX_HEADER_BYTES = 768 * KIB
"""Any header. Nodes' own transactions quote receipts of other transactions, so they need more room."""

MAX_INLINE_BYTES = 2 * MIB
"""A payload that travels beside its transaction."""

MAX_FILE_BYTES = 1 << 40
MAX_PAYLOAD_BYTES = MAX_FILE_BYTES + MAX_FILE_BYTES // 512
"""Sealing adds about a thousandth."""

MAX_FRAME_BYTES = 8 * MIB
"""One message between a client and a node."""

MAX_BATCH_RECORDS = 4096
MAX_BATCH_SPAN_MS = 60_000
"""Between the first and last record of a batch that holds several."""

MAX_TIME_MS = 253_402_300_799_999
"""The end of the year 9999, past which dates cannot be shown."""

MAX_CLOCK_LEAD_MS = 30_000
"""How far ahead of a node's clock a block may be dated."""

MAX_ORDER_VEHICLES = 1000
MAX_TERMS_CHARACTERS = 200_000
MAX_CHARTER_BYTES = 64 * KIB
MAX_NODES = 32
MAX_ORGANISATIONS = 64
PAGE_ROWS = 256
