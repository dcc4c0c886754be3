//! Making and migrating the tables.

use handover_core::{Code, Error};

use super::database::Database;

/// "hndo": the advisory lock that processes which start together take turns by.
const LOCK: i64 = 0x686e_646f;

/// The schema's version is the number of these that have run. Add to the list; never edit what a release has run.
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

pub(super) async fn run(db: &Database) -> Result<(), Error> {
    let (connection, known) = (db.connection().await?, MIGRATIONS.len() as i64);
    let failed = |error: tokio_postgres::Error| db.describe(&error.into());
    let encoding: String = connection
        .query_one_scalar("SHOW server_encoding", &[])
        .await
        .map_err(failed)?;
    if encoding != "UTF8" {
        let message = format!(
            "the database's encoding is {encoding}, which cannot be trusted with every text"
        );
        return Err(Error::new(
            Code::Store,
            message,
            "use one made with `createdb --encoding UTF8 --template template0`",
        ));
    }
    let version = || {
        connection.query_one_scalar::<i64, _>(
            "SELECT coalesce(max(version), 0) FROM handover_schema",
            &[],
        )
    };
    // Tables further down the search path are another team's.
    let are_ours = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema AND tablename = 'handover_schema')";
    let are_there: bool = connection
        .query_one_scalar(are_ours, &[])
        .await
        .map_err(failed)?;
    // Once they are up to date, a role that may not change them will do.
    if !are_there || version().await.map_err(failed)? < known {
        connection.batch_execute(&script()).await.map_err(failed)?;
    }
    match version().await.map_err(failed)? {
        version if version > known => {
            let message = format!(
                "the store has schema version {version}, and this version reads up to {known}"
            );
            Err(Error::new(
                Code::NewerFormat,
                message,
                "upgrade handover; nothing was changed",
            ))
        }
        _ => Ok(()),
    }
}

/// One transaction in one message, so that a process that stalls cannot keep the lock.
fn script() -> String {
    let step = |(version, migration)| {
        format!(
            "IF NOT EXISTS (SELECT FROM handover_schema WHERE version = {version}) THEN
                 {migration} INSERT INTO handover_schema VALUES ({version});
             END IF;"
        )
    };
    let steps: String = (1..).zip(MIGRATIONS).map(step).collect();
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SELECT pg_advisory_xact_lock({LOCK});
         CREATE TABLE IF NOT EXISTS handover_schema (version bigint PRIMARY KEY);
         DO $$ BEGIN {steps} END $$"
    )
}
