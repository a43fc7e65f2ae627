"""Producers of evidence, as thin clients of the SDK. Each needs its extra, so this module imports none of them."""
