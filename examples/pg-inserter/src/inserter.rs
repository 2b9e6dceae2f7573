//! The exporter: stores a batch of rows in one commit.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use permitq::{AsyncExporter, Batch, Tracked};
use tokio::task::JoinSet;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error, NoTls};

/// How long an attempt may take, on either side of the connection.
pub const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Row {
    pub table: Arc<str>,
    pub id: String,
    pub value: String,
    /// `FILE:LINE`, for messages.
    pub origin: String,
}

/// One exporter of the pool. It connects on first use, and again once its connection has broken.
pub struct Inserter {
    config: Config,
    connection: Option<Connection>,
}

struct Connection {
    client: Client,
    /// Dropping the set closes the socket, even if an answer is still due.
    _socket: JoinSet<Result<(), Error>>,
}

impl Inserter {
    pub fn new(config: Config) -> Self {
        let connection = None;
        Self { config, connection }
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let (client, socket) = self.config.connect(NoTls).await?;
        let _socket = JoinSet::from_iter([socket]);
        // A batch waits for a lock in the worker's backoff, so that other tables get the connection.
        let millis = TIMEOUT.as_millis();
        let timeouts = format!("SET lock_timeout = 250; SET statement_timeout = {millis}");
        client.batch_execute(&timeouts).await?;
        Ok(Connection { client, _socket })
    }
}

impl AsyncExporter<Tracked<Row>> for Inserter {
    type Error = Error;

    async fn export(&mut self, rows: &mut Batch<Tracked<Row>>) -> Result<(), Error> {
        // It is taken out, so that an attempt that times out drops it.
        let connection = match self.connection.take() {
            Some(connection) if !connection.client.is_closed() => connection,
            _ => self.connect().await?,
        };
        let result = insert(&connection.client, rows).await;
        // Only a server that answered is known to be still there.
        if result.as_ref().err().is_none_or(|e| e.code().is_some()) {
            self.connection = Some(connection);
        }
        result
    }
}

async fn insert(client: &Client, rows: &Batch<Tracked<Row>>) -> Result<(), Error> {
    // A batch never mixes keys, so any row names the table.
    let table = format!("\"{}\"", rows[0].table.replace('"', "\"\""));
    let ids = Vec::from_iter(rows.iter().map(|row| row.id.as_str()));
    let values = Vec::from_iter(rows.iter().map(|row| row.value.as_str()));
    let columns: [(&(dyn ToSql + Sync), _); 2] =
        [(&ids, Type::TEXT_ARRAY), (&values, Type::TEXT_ARRAY)];
    let batch = "unnest($1, $2) WITH ORDINALITY AS batch (id, value, number)";

    // One statement, and so one commit, for the first row of each id that is not yet stored.
    let insert = format!(
        "INSERT INTO {table} (id, value) \
         SELECT DISTINCT ON (id) id, value FROM {batch} ORDER BY id, number \
         ON CONFLICT (id) DO NOTHING RETURNING id::text"
    );
    let inserted = client.query_typed(&insert, &columns).await?;
    let mut new: HashSet<&str> = inserted.iter().map(|row| row.get(0)).collect();
    let mut repeats = Vec::new();
    for (index, id) in ids.iter().enumerate() {
        if new.remove(id) {
            rows.mark_sent(index);
        } else {
            repeats.push(index);
        }
    }
    if repeats.is_empty() {
        return Ok(());
    }

    // A repeat with the stored value is a retry, as after a commit whose answer was lost. This is a
    // statement of its own, since the insert cannot see a row that was committed while it waited.
    let compare = format!(
        "SELECT EXISTS (SELECT FROM {table} AS stored \
                        WHERE stored.id = batch.id AND stored.value = batch.value) \
         FROM {batch} ORDER BY number"
    );
    let is_stored = client.query_typed(&compare, &columns).await?;
    for index in repeats {
        if !is_stored[index].get::<_, bool>(0) {
            rows.reject(index);
        }
    }
    Ok(())
}
