//! The database's schema: checking it, and bringing it up to date.

use deadpool_postgres::Object;
use handover_core::{Code, Error};

use super::database::Database;
use crate::store::sql::newer_schema;

/// The letters "hndo". Processes that start together take turns by this advisory lock.
const MIGRATION_LOCK: i64 = 0x686e_646f;

/// The steps that build the schema, whose version is the number of steps that have run.
///
/// Add to this list, and never edit a step that a release has run.
const MIGRATIONS: [&str; 1] = [r#"
    CREATE TABLE handover_threads (
        key         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id          text COLLATE "C" NOT NULL UNIQUE,
        incarnation bigint NOT NULL,
        len         bigint NOT NULL DEFAULT 0,
        status      text,
        agent       text,
        updated     bigint NOT NULL DEFAULT 0,
        epoch       bigint NOT NULL,
        expires     bigint,
        cancel      boolean NOT NULL DEFAULT false
    ) WITH (fillfactor = 70); -- leaves room to renew a lease without touching an index
    CREATE INDEX ON handover_threads (updated);
    CREATE INDEX ON handover_threads (status, updated);
    CREATE TABLE handover_records (
        thread   bigint NOT NULL REFERENCES handover_threads ON DELETE CASCADE,
        position bigint NOT NULL,
        body     text NOT NULL,
        PRIMARY KEY (thread, position)
    );
    CREATE UNLOGGED TABLE handover_queue ( -- those who wait put their tickets back after a crash
        place   bigint GENERATED ALWAYS AS IDENTITY,
        ticket  bigint PRIMARY KEY,
        thread  text NOT NULL,
        urgent  boolean NOT NULL,
        expires bigint NOT NULL
    );
    CREATE INDEX ON handover_queue (thread);
    CREATE TABLE handover_notices (
        id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        thread bigint NOT NULL REFERENCES handover_threads ON DELETE CASCADE,
        body   text NOT NULL,
        due    bigint NOT NULL,
        tries  bigint NOT NULL DEFAULT 0
    );
    CREATE INDEX ON handover_notices (due);
    CREATE INDEX ON handover_notices (thread);
"#];

/// Creates or migrates the tables, and refuses a database that this version cannot use.
pub(super) async fn migrate(db: &Database) -> Result<(), Error> {
    let connection = db.connection().await?;

    let encoding = connection
        .query_one_scalar("SHOW server_encoding", &[])
        .await;
    let encoding: String = encoding.map_err(|error| db.describe(error))?;
    if encoding != "UTF8" {
        return Err(wrong_encoding(&encoding));
    }

    let version = run_migrations(&connection).await;
    let version = version.map_err(|error| db.describe(error))?;
    if version > MIGRATIONS.len() as i64 {
        return Err(newer_schema("the store", version, MIGRATIONS.len()));
    }
    Ok(())
}

/// Runs the migrations that the database lacks, and returns the schema's version after them.
async fn run_migrations(connection: &Object) -> Result<i64, tokio_postgres::Error> {
    let version = schema_version(connection).await?;
    // Once the tables are up to date, a role that may not change them will do.
    if version >= MIGRATIONS.len() as i64 {
        return Ok(version);
    }

    connection.batch_execute(&migration_script()).await?;
    schema_version(connection).await
}

/// Returns the schema's version, which is 0 if there are no tables yet.
async fn schema_version(connection: &Object) -> Result<i64, tokio_postgres::Error> {
    // Tables further down the search path are another team's.
    let sql = "SELECT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'handover_schema'
    )";
    let has_tables: bool = connection.query_one_scalar(sql, &[]).await?;
    if !has_tables {
        return Ok(0);
    }

    let sql = "SELECT coalesce(max(version), 0) FROM handover_schema";
    connection.query_one_scalar(sql, &[]).await
}

/// Returns a script that runs each migration unless it has run before.
///
/// The script is one transaction in one message, so a process that stalls cannot keep the lock.
fn migration_script() -> String {
    let mut steps = String::new();
    for (version, migration) in (1..).zip(MIGRATIONS) {
        let step = format!(
            "IF NOT EXISTS (SELECT FROM handover_schema WHERE version = {version}) THEN
                 {migration} INSERT INTO handover_schema VALUES ({version});
             END IF;"
        );
        steps.push_str(&step);
    }

    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
         CREATE TABLE IF NOT EXISTS handover_schema (version bigint PRIMARY KEY);
         DO $$ BEGIN {steps} END $$"
    )
}

fn wrong_encoding(encoding: &str) -> Error {
    Error::new(
        Code::Store,
        format!("the database's encoding is {encoding}, which cannot be trusted with every text"),
        "use one made with `createdb --encoding UTF8 --template template0`",
    )
}
