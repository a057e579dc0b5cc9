"""Names in a sweep folder. Apart from the store, so that a sweep's trials import none of its libraries."""

STORE_FILE = "torchbo.db"
