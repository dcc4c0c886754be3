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
//! | does so before the last message has its answer, and names its user | That thread |
//! | repeats a part of one, as a regenerate or an edit does | A copy of that part |
//! | is like no other | A new one |

mod branch;
mod burst;
mod claim;
mod marks;
mod presence;
mod seat;
mod versions;

use handover::{Error, Run, Sending, WhenBusy};

pub(super) use self::burst::follows_request;
use self::marks::Kind;
pub(crate) use self::presence::LocalRequests;
pub(super) use self::seat::Seat;
use self::versions::Versions;
use super::{Chat, Placement, Receipt};
use crate::chat::runs::ThreadRuns;
use crate::extract::ApiRequest;

/// What the ids of these threads begin with.
pub(crate) const THREAD_PREFIX: &str = "autochat-";

/// Decides on which thread, and under which key, a chat's new message is answered.
pub(super) async fn place(request: &ApiRequest, chat: Chat) -> Result<Placement, Error> {
    let state = &request.state;
    let digests = &chat.digests;

    let mut seat = claim::find_seat(request, &chat, digests).await?;
    if let Some(earlier) = seat.follows.take()
        && !burst::wait_for_message(&state.store, &earlier).await?
    {
        // That thread lacks a message which this request has in its history.
        seat.refuse().await?;
        seat = claim::find_seat(request, &chat, digests).await?;
    }
    let version = seat.mark.version.clone();
    let mut run = prepare_run(request, &chat, &seat)?;

    if seat.is_taken_over() {
        let runs = ThreadRuns::read(&state.store, &version.thread).await?;
        if runs.with_key(&version.key).is_some() {
            return Ok(placement(run, seat));
        }
    }

    let versions = Versions::find(state, &chat, digests, &seat.mark).await?;
    if !seat.mark.continues_thread {
        // Such a message has no answer of its own to regenerate, and a "yes" must count only once.
        if !digests.is_first_message()
            && let Some(mark) = versions.equal_that_joined(&state.store).await?
        {
            let seat = Seat::take_over(state, digests, mark).await?;
            return Ok(placement(prepare_run(request, &chat, &seat)?, seat));
        }
        if let Some(outcome) = versions.awaited_approval(&state.store).await? {
            return Ok(Placement::Known(Box::new(outcome)));
        }
        let thread = request.thread(&version.thread);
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
    Ok(placement(run, seat))
}

/// Prepares the run that answers a chat from a seat.
fn prepare_run(request: &ApiRequest, chat: &Chat, seat: &Seat) -> Result<Run<Sending>, Error> {
    let version = &seat.mark.version;
    let run = chat.send_to(request, &version.thread)?.key(&version.key);

    // The thread may wait for an approval, or be at work on a message whose client has left.
    if seat.mark.continues_thread && request.state.team().when_busy() != WhenBusy::Join {
        return Ok(run.when_busy(WhenBusy::Queue));
    }
    Ok(run)
}

fn placement(run: Run<Sending>, seat: Seat) -> Placement {
    Placement::Run {
        thread: seat.mark.version.thread.clone(),
        run: Box::new(run),
        receipt: Receipt::Unnamed(Box::new(seat)),
    }
}
