"""Payloads are copied into buffers of a megabyte or so, many times a second."""

from wayseal_protocol.limits import MIB


def reuse_large_buffers() -> None:
    """Keep glibc from handing each such buffer back to the kernel, which then has to zero new pages for the next.

    Freeing one larger block raises the size up to which it keeps them: see M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(12 * MIB)
