//! The SQLite index: each entry's size and last known use. Only eviction and statistics need it,
//! and it can be rebuilt from the entries.

use super::{Entry, Folder, Kind};
use anyhow::Result;
use rusqlite::{Connection, TransactionBehavior, params};
use std::time::Duration;

const FILE: &str = "index.db";

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (name TEXT PRIMARY KEY, size INTEGER NOT NULL, used INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS by_use ON entries (used);
    CREATE TABLE IF NOT EXISTS totals (
        id INTEGER PRIMARY KEY, size INTEGER, entries INTEGER, written INTEGER, next_shard INTEGER, scanned INTEGER);
    INSERT OR IGNORE INTO totals VALUES (0, 0, 0, 0, 0, 0);
    PRAGMA user_version = 1;";

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub size: u64,
    pub entries: u64,
    /// Bytes ever added. The difference between two readings is what eviction had to make room for.
    pub written: u64,
    /// How far the comparison of the index with the folders has come; 256 when it is done.
    pub(super) next_shard: u32,
    /// When that comparison last ended, in seconds since 1970.
    pub(super) scanned: i64,
}

/// An entry's size, where 0 says that it is gone, and its last use in nanoseconds since 1970.
pub(super) type Row = (Entry, u64, i64);

pub(super) struct Index(Connection);

impl Index {
    pub fn open(folder: &Folder, patience: Duration) -> Result<Self> {
        let path = folder.local().join(FILE);
        if !path.exists() {
            // SQLite gives its side files the mode of this one.
            folder.open_local(FILE, std::fs::File::options().write(true))?;
        }
        let mut db = Connection::open(path)?;
        db.busy_timeout(patience)?;
        // Losing the index costs only a rebuild, so nothing is worth a flush. WAL mode maps a file into
        // memory, and a full disk or a truncation would then kill the launcher with SIGBUS.
        db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE")?;
        if db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? == 0 {
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute_batch(SCHEMA)?;
            transaction.commit()?;
        }
        Ok(Self(db))
    }

    pub fn discard(folder: &Folder) {
        for suffix in ["", "-journal"] {
            let _ = std::fs::remove_file(folder.local().join(format!("{FILE}{suffix}")));
        }
    }

    pub fn is_busy(error: &anyhow::Error) -> bool {
        use rusqlite::ErrorCode::{DatabaseBusy, DatabaseLocked};
        let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
        matches!(code, Some(DatabaseBusy | DatabaseLocked))
    }

    pub fn check(&self) -> Result<()> {
        let verdict: String = self.0.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        anyhow::ensure!(verdict == "ok", "{verdict}");
        Ok(())
    }

    pub fn usage(&self) -> Result<Usage> {
        Ok(self.0.query_row("SELECT size, entries, written, next_shard, scanned FROM totals", [], |row| {
            let count = |column| row.get::<_, i64>(column).map(|count| count.max(0) as u64);
            Ok(Usage {
                size: count(0)?,
                entries: count(1)?,
                written: count(2)?,
                next_shard: row.get(3)?,
                scanned: row.get(4)?,
            })
        })?)
    }

    pub fn update(&mut self, rows: &[Row]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let (mut growth, mut added, mut written) = (0, 0, 0);
        {
            let mut delete = transaction.prepare("DELETE FROM entries WHERE name = ?1 RETURNING size")?;
            let mut insert = transaction.prepare("INSERT INTO entries VALUES (?1, ?2, ?3)")?;
            for &(entry, size, used) in rows {
                let (name, size) = (entry.file_name(), size as i64);
                let old: Option<i64> = delete.query_map([&name], |row| row.get(0))?.next().transpose()?;
                if size > 0 {
                    insert.execute(params![name, size, used])?;
                }
                let change = size.saturating_sub(old.unwrap_or(0));
                growth = change.saturating_add(growth);
                written = change.max(0).saturating_add(written);
                added += i64::from(size > 0) - i64::from(old.is_some());
            }
        }
        transaction.execute(
            "UPDATE totals SET size = size + ?1, entries = entries + ?2, written = written + ?3",
            [growth, added, written],
        )?;
        Ok(transaction.commit()?)
    }

    pub fn least_recently_used(&self, count: u32) -> Result<Vec<Row>> {
        self.rows("SELECT name, size, used FROM entries ORDER BY used LIMIT ?1", [count])
    }

    /// The entries of one kind that were last used before `time`, oldest first.
    pub fn of_kind(&self, kind: Kind, time: i64) -> Result<Vec<Row>> {
        let query = "SELECT name, size, used FROM entries WHERE used < ?1 AND name LIKE '%.' || ?2 ORDER BY used";
        self.rows(query, params![time, kind.extension()])
    }

    pub fn shard(&self, shard: u8) -> Result<Vec<Row>> {
        self.rows("SELECT name, size, used FROM entries WHERE name > ?1 AND name < ?1 || 'g'", [format!("{shard:02x}")])
    }

    fn rows(&self, query: &str, parameters: impl rusqlite::Params) -> Result<Vec<Row>> {
        let mut statement = self.0.prepare(query)?;
        let rows = statement.query_and_then(parameters, |row| {
            let entry = Entry::from_file_name(row.get_ref(0)?.as_str()?);
            let entry = entry.ok_or_else(|| anyhow::anyhow!("the index holds a name that is no entry's"))?;
            Ok((entry, row.get::<_, i64>(1)? as u64, row.get(2)?))
        })?;
        rows.collect()
    }

    pub fn set_scan(&self, next_shard: u32, scanned: i64) -> Result<()> {
        self.0.execute("UPDATE totals SET next_shard = ?1, scanned = ?2", params![next_shard, scanned])?;
        Ok(())
    }
}
