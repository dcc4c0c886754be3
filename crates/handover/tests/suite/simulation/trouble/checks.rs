//! The promises that must hold for each thread, once the trouble is over.

use std::collections::{BTreeMap, BTreeSet};

use handover::store::{QueuedMessage, Snapshot};
use handover::{Decider, Event, EventKind, IncidentKind, Status};

use super::customer::YES;
use super::tally::Occurrence;
use super::team::{CASE, INSULT, STAFF, case_of};
use super::world::{Facts, Payment, TenureState, World};

/// The `Evidence` is a thread as anyone can read it, beside what happened in the world.
pub struct Evidence<'a> {
    id: &'a str,
    pub(super) world: &'a World,
    pub(super) thread: Snapshot,
    queued: Vec<QueuedMessage>,
}

impl<'a> Evidence<'a> {
    pub async fn gather(id: &'a str, world: &'a World) -> Self {
        let store = world.reliable_store();
        Self {
            id,
            world,
            // There is no thread if none of its messages got through.
            thread: store.snapshot(id).await.unwrap_or_default(),
            queued: store.queued(id).await.unwrap(),
        }
    }

    pub fn check(&self) {
        let facts = self.world.facts();
        self.check_nothing_was_paid_twice(&facts);
        for payment in self.payments(&facts) {
            self.check_payment_is_accounted_for(payment, &facts);
        }
        for message in facts.accepted.iter().filter(|text| self.owns(text)) {
            self.check_message_was_dealt_with(message, &facts);
        }
        self.check_each_message_ran_once_and_none_was_rude();
        self.check_nothing_is_queued_on_a_free_thread();
        self.check_each_incident_was_in_a_notice(&facts);
        self.check_context_agrees_with_results(&facts);
        self.check_each_order_was_confirmed(&facts);
        self.count_events();
    }

    /// Returns whether a charge or a message is one of this thread.
    fn owns(&self, name: &str) -> bool {
        name.starts_with(self.id)
    }

    fn payments<'f>(&self, facts: &'f Facts) -> impl Iterator<Item = &'f Payment> {
        let payments = facts.payments.iter();
        payments.filter(|payment| self.owns(&payment.charge))
    }

    // Payments.

    /// Proves that each payment of a charge but the first was approved by someone who was warned.
    fn check_nothing_was_paid_twice(&self, facts: &Facts) {
        let charges: BTreeSet<&String> = self.payments(facts).map(|paid| &paid.charge).collect();
        // An approver cannot tell one of a thread's cases from another, so they count together.
        let case = case_of(self.id);
        let mut all_repeats: BTreeMap<&str, usize> = BTreeMap::new();
        for charge in charges {
            let subject = if charge.starts_with(&case) {
                &case
            } else {
                charge
            };
            *all_repeats.entry(subject).or_default() += facts.times_paid(charge) - 1;
        }

        for (charge, repeats) in all_repeats {
            let approvals = facts.warned_approvals.get(charge).map_or(0, BTreeSet::len);
            if repeats > approvals {
                self.world.report("paid twice", charge);
            } else if repeats > 0 {
                self.world.count(Occurrence::ApprovedSecondPayment);
            }
        }
    }

    /// Proves that the thread has a payment's result, or else that a person was told of the doubt.
    fn check_payment_is_accounted_for(&self, payment: &Payment, facts: &Facts) {
        let details = format!("{} under the key {}", payment.charge, payment.key);
        if let Some(receipt) = &payment.receipt {
            if self.has_result(receipt) || facts.unchecked_receipts.contains(receipt) {
                return;
            }
            // A process that has crashed or has been replaced can no longer store anything.
            match facts.tenures[payment.tenure].state {
                TenureState::Forfeited => self.world.count(Occurrence::ResultLostWithItsProcess),
                TenureState::Snatched => self.world.report("an outage cost a result", &details),
                _ => self.world.report("a result was lost", &details),
            }
        }

        let mention = format!(r#""key":"{}""#, payment.key);
        if !was_in_a_notice(&mention, facts) {
            let violation = "no one was told of an unknown outcome";
            self.world.report(violation, &details);
        }
    }

    fn has_result(&self, receipt: &str) -> bool {
        self.thread.events().iter().any(|event| match &event.kind {
            EventKind::ToolEnd { output, .. } => output.as_str().contains(receipt),
            _ => false,
        })
    }

    // Messages.

    /// Proves that an accepted message was answered, was taken back, or came before a person.
    fn check_message_was_dealt_with(&self, message: &str, facts: &Facts) {
        let events = self.thread.events();
        let start = events.iter().position(|event| starts(event, message));
        let fate = match start {
            Some(start) => self.fate_of_run(message, &events[start..], facts),
            None => self.fate_in_queue(message, facts),
        };
        match fate {
            Some(fate) => self.world.count(fate),
            None if start.is_some() => self.world.report("never answered", message),
            None => self.world.report("accepted and lost", message),
        }
    }

    /// Says what became of a message, given the events from the start of its run on.
    fn fate_of_run(&self, message: &str, events: &[Event], facts: &Facts) -> Option<Occurrence> {
        if events.iter().any(|event| answers(event, message, facts)) {
            return Some(Occurrence::MessageAnswered);
        }
        if !self.thread.runs().iter().any(|run| run.id == events[0].run) {
            return Some(Occurrence::MessageTakenBack);
        }
        if events.iter().any(asks_the_customer) {
            return Some(Occurrence::MessageAskedAbout);
        }

        let is_waiting =
            self.waits_for_a_person(events) && self.has_notice_since(&events[0], facts);
        let was_seen = events.iter().any(shows_a_person_at_work);
        (is_waiting || was_seen).then_some(Occurrence::MessageBeforeAPerson)
    }

    fn fate_in_queue(&self, message: &str, facts: &Facts) -> Option<Occurrence> {
        let mut queued = self.queued.iter();
        let is_queued = queued.any(|queued| queued.message.text.as_str() == message);
        let mut events = self.thread.events().iter();
        let suspension = events.rfind(|event| matches!(event.kind, EventKind::RunFinish { .. }))?;
        let is_waiting = is_queued && self.has_notice_since(suspension, facts);
        is_waiting.then_some(Occurrence::MessageBeforeAPerson)
    }

    /// Returns whether the thread is in an operator's inbox because of one of these events.
    fn waits_for_a_person(&self, events: &[Event]) -> bool {
        let has_incident = self.thread.incidents().iter().any(|incident| {
            let has_ended_a_run = !matches!(incident.kind, IncidentKind::UnknownOutcome { .. });
            has_ended_a_run && events.iter().any(|event| event.run == incident.run)
        });
        let is_with_human = self.thread.status() == Some(Status::WithHuman);
        has_incident || is_with_human || self.thread.waits_for() == Some(Decider::Operator)
    }

    fn has_notice_since(&self, event: &Event, facts: &Facts) -> bool {
        let mut notices = facts.notices.iter();
        notices.any(|notice| notice.thread == self.id && Some(notice.records) >= event.seq)
    }

    /// Proves that a resend starts no second run, and that no missing verdict lets an insult in.
    fn check_each_message_ran_once_and_none_was_rude(&self) {
        let mut seen = BTreeSet::new();
        for event in self.thread.events() {
            let Some(message) = message_of(event) else {
                continue;
            };
            if message.contains(INSULT) {
                self.world.report("an insult got through", message);
            }
            // A message that was not let through leaves a run with no text.
            if !message.is_empty() && message != YES && !seen.insert(message) {
                self.world.report("a message ran twice", message);
            }
        }
    }

    fn check_nothing_is_queued_on_a_free_thread(&self) {
        if !self.queued.is_empty() && self.thread.waits_for() != Some(Decider::Operator) {
            self.world.report("queued on a free thread", self.id);
        }
    }

    fn check_each_incident_was_in_a_notice(&self, facts: &Facts) {
        for incident in self.thread.incidents() {
            let mention = format!(r#""id":"{}","kind""#, incident.id);
            if !was_in_a_notice(&mention, facts) {
                self.world
                    .report("no one was told of an incident", &mention);
            }
        }
    }

    fn count_events(&self) {
        for event in self.thread.events() {
            let occurrence = match &event.kind {
                EventKind::RunStart { .. } => Occurrence::Run,
                EventKind::RunFinish {
                    status: Status::Cancelled,
                    ..
                } => Occurrence::CancelledRun,
                EventKind::ThreadRewound { .. } => Occurrence::Regeneration,
                EventKind::MessageJoined { message, .. } if message.as_str() != YES => {
                    Occurrence::JoinedMessage
                }
                EventKind::ToolStart { tool, .. } if tool == CASE => Occurrence::Arrival,
                EventKind::HandoffRefused { code, .. } if code == "on_arrival" => {
                    Occurrence::RefusedArrival
                }
                EventKind::ToolEnd { output, .. }
                    if output.as_str().contains("did not confirm") =>
                {
                    Occurrence::Decline
                }
                EventKind::ApprovalDecided {
                    arguments: Some(_), ..
                } => Occurrence::ChangedArguments,
                EventKind::ApprovalDecided { approve: true, .. } => Occurrence::Approval,
                EventKind::ApprovalDecided {
                    reason: Some(reason),
                    ..
                } if reason.contains("in time") => Occurrence::ExpiredApproval,
                EventKind::ApprovalDecided { approve: false, .. } => Occurrence::Denial,
                EventKind::ThreadReassigned { to, .. } if to == STAFF => Occurrence::Takeover,
                EventKind::ThreadReassigned { from, .. } if from == STAFF => Occurrence::HandBack,
                _ => continue,
            };
            self.world.count(occurrence);
        }
    }
}

fn was_in_a_notice(text: &str, facts: &Facts) -> bool {
    let mut notices = facts.notices.iter();
    notices.any(|notice| notice.body.contains(text))
}

fn starts(event: &Event, text: &str) -> bool {
    message_of(event) == Some(text)
}

/// Returns the user's message that begins a run or joins one with this event.
fn message_of(event: &Event) -> Option<&str> {
    match &event.kind {
        EventKind::RunStart { message, .. } | EventKind::MessageJoined { message, .. } => {
            Some(message)
        }
        _ => None,
    }
}

fn asks_the_customer(event: &Event) -> bool {
    matches!(&event.kind, EventKind::ApprovalRequired(call) if call.decider == Decider::User)
}

/// Returns whether a run has completed with an answer of a model that had been sent the message.
fn answers(event: &Event, message: &str, facts: &Facts) -> bool {
    let EventKind::RunFinish {
        status: Status::Completed,
        output: Some(output),
        ..
    } = &event.kind
    else {
        return false;
    };
    let seen = &facts.answers[output.as_str()];
    seen.iter().any(|text| text == message)
}

/// Returns whether a person has written to the customer, or has taken the thread over by choice.
fn shows_a_person_at_work(event: &Event) -> bool {
    match &event.kind {
        EventKind::HumanReply { .. } => true,
        EventKind::ThreadReassigned { to, .. } => to == STAFF,
        _ => false,
    }
}
