"""The cache of replies, an SQLite file that all of a user's runs share."""

import json
import os
import sqlite3
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from cqgen.errors import CqgenError


class Cache:
    def __init__(self) -> None:
        folder = Path(os.environ.get("CQGEN_CACHE") or user_cache_path("cqgen"))
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "replies-v1.sqlite3"
        self._db: sqlite3.Connection | None = None

    def get(self, key: str) -> Any:
        """Return the JSON value stored under `key`, or None."""
        row = self._execute("SELECT value FROM replies WHERE key = ?", key)
        return json.loads(row[0]) if row else None

    def put(self, key: str, value: Any) -> None:
        self._execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, json.dumps(value))

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            self._db = self._db or self._open()
            return self._db.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise CqgenError(
                f"the cache {self._path} failed: {error}. Free some space, delete that file if it is "
                "damaged, or point CQGEN_CACHE elsewhere."
            ) from error

    def _open(self) -> sqlite3.Connection:
        # SQLite's own time-out does not cover two processes that both switch a new file to WAL.
        with FileLock(self._path.with_suffix(".lock")):
            db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, value TEXT)")
        return db
