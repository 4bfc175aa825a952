"""What every corpus uses: text, the web, dataset folders, models and the benchmark."""

import time

# Code that was edited after this moment may differ from what is running: see `code_fingerprint`.
IMPORTED_AT = time.time()
