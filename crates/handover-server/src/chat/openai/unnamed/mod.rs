//! Finds the thread for a request that names none.
//!
//! Such a client sends its whole conversation each time, and that is all there is to know it by.
//! Two strangers may have had the same conversation, so a thread is only ever written to by the
//! request that has claimed its end. Any other request gets a thread of its own.
//!
//! | The request | Its thread |
//! | --- | --- |
//! | equals one whose answer reached no client | The same, and the same run |
//! | repeats a thread's whole conversation, and adds a message | That thread |
//! | repeats a part of one, as a regenerate or an edit does | A copy of that part |
//! | is like no other | A new one |

mod branch;
mod claim;
mod expiry;
mod marks;
mod presence;
mod seat;
mod versions;

use handover::{Error, WhenBusy};

pub(crate) use self::expiry::expire_idle_chats;
use self::marks::Kind;
pub(crate) use self::presence::LocalRequests;
pub(super) use self::seat::Seat;
use self::versions::Versions;
use super::{Chat, Placement, Receipt};
use crate::chat::runs::ThreadRuns;
use crate::extract::ApiRequest;

/// What the ids of these threads begin with.
const THREAD_PREFIX: &str = "autochat-";

/// Decides on which thread, and under which key, a chat's new message is answered.
pub(super) async fn place(request: &ApiRequest, chat: Chat) -> Result<Placement, Error> {
    let state = &request.state;
    let digests = &chat.digests;

    let mut seat = claim::find_seat(request, &chat, digests).await?;
    let version = seat.mark.version.clone();
    let mut run = chat.send_to(request, &version.thread)?.key(&version.key);
    if seat.mark.continues_thread {
        // The thread may wait for an approval, or be at work on a message whose client has left.
        run = run.when_busy(WhenBusy::Queue);
    }

    let mut has_begun = false;
    if seat.is_taken_over() {
        let runs = ThreadRuns::read(&state.store, &version.thread).await?;
        has_begun = runs.with_key(&version.key).is_some();
    }
    if !has_begun {
        let versions = Versions::find(state, &chat, digests, &seat.mark).await?;
        if !seat.mark.continues_thread {
            if let Some(outcome) = versions.awaited_approval(&state.store).await? {
                return Ok(Placement::AwaitsApproval(Box::new(outcome)));
            }
            let thread = state.thread(&version.thread);
            if branch::copy_history(&state.store, &versions, &thread, chat.new_text()).await? {
                // Calls that wait in the copy are denied there, and go on waiting in the original.
                run = run.when_busy(WhenBusy::Interrupt);
            }
        }

        seat.mark.earlier.clear();
        for (earlier, effects) in versions.effects(&state.store).await? {
            seat.mark.earlier.push(earlier);
            run = run.after_effects(effects);
        }
        if !seat.mark.earlier.is_empty() {
            seat.put_request_mark().await?;
        }
        if versions.can_be_edited {
            seat.add_mark(Kind::Next, &digests.history).await?;
        }
    }

    Ok(Placement::Run {
        thread: version.thread,
        run: Box::new(run),
        receipt: Receipt::Unnamed(Box::new(seat)),
    })
}
