//! Keeps the values that a thread's masks restore. They are memos, so no log or export has them.

use std::sync::Arc;
use std::time::Duration;

use handover_core::{Error, Record, ThreadState};

use crate::guardrail::{MaskedValue, Numbering, Vault};
use crate::plumbing::id::new_id;
use crate::run::thread::Location;
use crate::store::{Memo, MemoQuery};
use crate::team::Team;

const KEY: &str = "restorable";

/// Returns the vault of a thread, if its team restores anything.
pub(super) async fn load(
    team: &Team,
    location: Option<&Location>,
    thread: &ThreadState,
    numbering: Numbering,
) -> Result<Option<Arc<Vault>>, Error> {
    let kinds = team.restored_kinds();
    if kinds.is_empty() {
        return Ok(None);
    }

    let values = match location {
        Some(location) => Box::pin(read_values(location)).await?,
        None => Vec::new(),
    };
    let reserved = &team.spec().settings().placeholders;
    let vault = Vault::new(kinds.to_vec(), numbering, values, reserved);
    for run in thread.run_summaries() {
        vault.reserve_placeholders_in(&run.message.text);
        for joined in &run.joined {
            vault.reserve_placeholders_in(&joined.message.text);
        }
    }
    Ok(Some(Arc::new(vault)))
}

/// Adds the values that others have stored since the vault was loaded.
pub(super) async fn refresh(vault: Option<&Vault>, location: &Location) -> Result<(), Error> {
    if let Some(vault) = vault {
        vault.add_missing(read_values(location).await?);
    }
    Ok(())
}

pub(super) async fn read_values(location: &Location) -> Result<Vec<MaskedValue>, Error> {
    let query = MemoQuery {
        key: KEY.into(),
        thread: Some(location.id.clone()),
        ..MemoQuery::default()
    };

    let mut values = Vec::new();
    for stored in location.store.memos(&query).await? {
        // The parser's message could quote a value.
        let batch: Vec<MaskedValue> = serde_json::from_str(&stored.memo.body)
            .map_err(|_| Error::damaged("its masked values cannot be read"))?;
        values.extend(batch);
    }
    Ok(values)
}

/// Stores the values that are new. This must come before anything with their placeholders is stored.
pub(super) async fn save(vault: Option<&Vault>, location: &Location) -> Result<(), Error> {
    let Some(vault) = vault else {
        return Ok(());
    };
    let values = vault.new_values();
    if values.is_empty() {
        return Ok(());
    }

    write_values(&values, location).await?;
    vault.mark_as_stored(&values);
    Ok(())
}

pub(super) async fn write_values(values: &[MaskedValue], location: &Location) -> Result<(), Error> {
    let memo = Memo {
        id: format!("{KEY}/{}", new_id()).into(),
        key: KEY.into(),
        thread: location.id.clone(),
        body: serde_json::to_string(values).expect("strings can always be encoded"),
    };
    location.store.put_memo(&memo, Duration::ZERO).await
}

/// Gives a thread the values of another that `log` or `message` have, and reserves the rest.
pub(super) async fn copy(
    from: &Location,
    to: &Location,
    log: &[Record],
    message: &str,
) -> Result<(), Error> {
    let mut values = read_values(from).await?;
    if values.is_empty() {
        return Ok(());
    }

    let log_text: String = log.iter().map(Record::encode).collect();
    for masked in &mut values {
        masked.forget_unless_used(&log_text, message);
    }

    let known = read_values(to).await?;
    values.retain(|masked| !known.iter().any(|other| other.rules_out(masked)));
    if values.is_empty() {
        return Ok(());
    }
    write_values(&values, to).await
}
