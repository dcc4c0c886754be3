//! The database's schema: checking it, and bringing it up to date.
//!
//! The schema's version is the lowest that a reader must know. What an older reader can ignore is
//! an addition, and additions are counted apart, so that old and new replicas can share a database.

use handover_core::Error;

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

/// The steps that only add to the schema.
///
/// Add to this list, and never edit a step that a release has run. The trigger and the foreign keys
/// do the cleaning up that an older reader does not know of.
const ADDITIONS: [&str; 2] = [
    r#"
    ALTER TABLE handover_threads
        ADD COLUMN team text,
        ADD COLUMN incidents bigint NOT NULL DEFAULT 0,
        ADD COLUMN term bigint NOT NULL DEFAULT 10000,
        ADD COLUMN owner text COLLATE "C",
        ADD COLUMN waits_for text,
        ADD COLUMN waiting_since bigint,
        ADD COLUMN holder text,
        ADD COLUMN preview text,
        ADD COLUMN indexed_len bigint NOT NULL DEFAULT 0;
    UPDATE handover_threads SET incidents = 1 WHERE status IN ('failed', 'turn_limit');
    CREATE INDEX ON handover_threads (updated) WHERE incidents > 0;
    CREATE INDEX ON handover_threads (owner, updated) WHERE owner IS NOT NULL;
    CREATE INDEX ON handover_threads (waiting_since, id) WHERE waiting_since IS NOT NULL;
    CREATE INDEX ON handover_threads (key) WHERE indexed_len < len;

    CREATE TABLE handover_words (
        thread    bigint NOT NULL REFERENCES handover_threads ON DELETE CASCADE,
        is_hidden boolean NOT NULL,
        terms     tsvector NOT NULL
    ) WITH (toast_tuple_target = 8160); -- hashes do not compress, and a search reads them in place
    CREATE INDEX ON handover_words (thread);
    -- Each search reads the list of pending entries, and one run has to empty it, so it is short.
    CREATE INDEX ON handover_words USING gin (terms) WITH (gin_pending_list_limit = 256);

    ALTER TABLE handover_notices ADD COLUMN team text, ADD COLUMN since bigint;

    CREATE TABLE handover_memos (
        place   bigint GENERATED ALWAYS AS IDENTITY,
        id      text COLLATE "C" PRIMARY KEY,
        key     text COLLATE "C" NOT NULL,
        thread  text COLLATE "C" NOT NULL,
        body    text NOT NULL,
        created bigint NOT NULL,
        expires bigint NOT NULL,
        term    bigint NOT NULL
    );
    CREATE INDEX ON handover_memos (key, place);
    CREATE INDEX ON handover_memos (thread);

    CREATE TABLE handover_attachments (
        thread bigint NOT NULL REFERENCES handover_threads ON DELETE CASCADE,
        digest text COLLATE "C" NOT NULL,
        base64 text NOT NULL,
        PRIMARY KEY (thread, digest)
    );
    -- Images and PDFs are compressed already.
    ALTER TABLE handover_attachments ALTER COLUMN base64 SET STORAGE EXTERNAL;

    -- It runs as its owner, because an older replica's role may have no rights to the new table.
    CREATE FUNCTION handover_remove_memos() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $function$ BEGIN
        EXECUTE format('DELETE FROM %I.handover_memos WHERE thread = $1', TG_TABLE_SCHEMA)
        USING OLD.id;
        RETURN NULL;
    END $function$;
    REVOKE ALL ON FUNCTION handover_remove_memos FROM PUBLIC;
    -- A row with no records is there only to hold a lease, and its memos outlive it.
    CREATE TRIGGER handover_thread_deleted AFTER DELETE ON handover_threads
    FOR EACH ROW WHEN (OLD.len > 0) EXECUTE FUNCTION handover_remove_memos();
"#,
    "
    CREATE TABLE handover_tallies (
        thread bigint NOT NULL REFERENCES handover_threads ON DELETE CASCADE,
        number bigint NOT NULL,
        at     bigint NOT NULL,
        body   bytea NOT NULL,
        PRIMARY KEY (thread, number)
    );
    -- A thread counts as indexed only if it has its tallies.
    UPDATE handover_threads SET indexed_len = 0 WHERE indexed_len > 0;
",
];

/// The table that lists the migrations that have run.
const MIGRATIONS_TABLE: &str = "handover_schema";
/// The table that lists the additions that have run.
const ADDITIONS_TABLE: &str = "handover_additions";

/// Creates or migrates the tables, and refuses a database that this version cannot use.
pub(super) async fn migrate(db: &Database) -> Result<(), Error> {
    let mut version = last_step(db, MIGRATIONS_TABLE).await?;
    let additions = last_step(db, ADDITIONS_TABLE).await?;

    // Once the tables are up to date, a role that may not change them will do.
    let known = MIGRATIONS.len() as i64;
    if version < known || (version == known && additions < ADDITIONS.len() as i64) {
        db.run_script(&migration_script(db.schema())).await?;
        version = last_step(db, MIGRATIONS_TABLE).await?;
    }

    if version > known {
        return Err(newer_schema("the store", version, MIGRATIONS.len()));
    }
    Ok(())
}

/// Returns the number of the last step that a table lists, which is 0 if there is no such table.
async fn last_step(db: &Database, table: &str) -> Result<i64, Error> {
    let sql = "SELECT FROM pg_tables WHERE quote_ident(schemaname) = $1 AND tablename = $2";
    let tables = db.query(sql, &[&db.schema(), &table]).await?;
    if tables.is_empty() {
        return Ok(0);
    }

    let sql = format!("SELECT version FROM {table} ORDER BY version DESC LIMIT 1");
    let steps = db.query(&sql, &[]).await?;
    Ok(steps.first().map_or(0, |step| step.get("version")))
}

/// Returns a script that runs each migration and addition unless it has run before.
///
/// The script is one transaction in one message, so a process that stalls cannot keep the lock.
fn migration_script(schema: &str) -> String {
    let migrations = steps_script(MIGRATIONS_TABLE, &MIGRATIONS);
    let additions = steps_script(ADDITIONS_TABLE, &ADDITIONS);
    format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
         SET LOCAL search_path TO {schema};
         SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
         {migrations};
         {additions}"
    )
}

/// Returns statements that run each step that a table does not list yet, and list it there.
fn steps_script(table: &str, steps: &[&str]) -> String {
    let mut guarded_steps = String::new();
    for (version, step) in (1..).zip(steps) {
        let guarded = format!(
            "IF NOT EXISTS (SELECT FROM {table} WHERE version = {version}) THEN
                 {step} INSERT INTO {table} VALUES ({version});
             END IF;"
        );
        guarded_steps.push_str(&guarded);
    }

    format!(
        "CREATE TABLE IF NOT EXISTS {table} (version bigint PRIMARY KEY);
         DO $$ BEGIN {guarded_steps} END $$"
    )
}
