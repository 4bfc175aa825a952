"""The stage runner, its shards and workers, and the fingerprint that keys every cache."""
