//! Finds out what a connection leads to, before anything is stored through it.

use deadpool_postgres::Object;
use tokio_postgres::types::Type;

/// Asks about the session, given the URL's search path as `$1` and the application's name as `$2`.
///
/// The condition is evaluated first, and sets the search path for this statement alone.
const DESCRIBE_SESSION: &str = "
    SELECT current_setting('server_encoding') AS encoding,
        quote_ident(current_schema) AS schema,
        EXISTS (
            SELECT FROM pg_settings
            WHERE name = 'application_name' AND source = 'client' AND setting = $2
        ) AS is_direct
    WHERE set_config('search_path', coalesce($1, current_setting('search_path')), true) IS NOT NULL";

/// What the database says about a session.
pub(super) struct Session {
    pub encoding: String,
    /// The first schema on the search path that exists, as SQL writes its name.
    pub schema: Option<String>,
    /// Whether the server itself got our opening message, so that the session is ours alone.
    ///
    /// A pooler such as PgBouncer opens sessions of its own, and passes the name on with `SET`.
    pub is_direct: bool,
}

impl Session {
    pub(super) async fn describe(
        connection: &Object,
        search_path: Option<&str>,
        application_name: Option<&str>,
    ) -> Result<Self, tokio_postgres::Error> {
        let row = connection
            .query_typed_one(
                DESCRIBE_SESSION,
                &[(&search_path, Type::TEXT), (&application_name, Type::TEXT)],
            )
            .await?;
        Ok(Self {
            encoding: row.get("encoding"),
            schema: row.get("schema"),
            is_direct: row.get("is_direct"),
        })
    }
}
