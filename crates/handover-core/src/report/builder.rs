//! Adds tallies up to a report.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use crate::log::Timestamp;
use crate::outcome::Status;
use crate::report::figures::{Figures, Sum, add};
use crate::report::period::Day;
use crate::report::tally::{Body, RunTally, Subject};
use crate::report::{
    Conversation, ConversationList, Conversations, DayReport, DelegationCount, HandoffCount,
    Report, VersionReport,
};
use crate::text::Name;

/// A `ReportBuilder` makes a [`Report`] of the tallies that it is given.
pub struct ReportBuilder {
    report: Report,
    /// The thread of the tally that came last.
    thread: Option<Name>,
    /// Each run is added to only one group. Days and versions are merged from these at the end.
    groups: FxHashMap<(Day, Option<Name>), Group>,
    handoffs: FxHashMap<[Name; 2], u64>,
    delegations: FxHashMap<[Name; 2], DelegationCount>,
    bounced: Latest,
    refused: Latest,
    with_human: Latest,
}

impl ReportBuilder {
    /// Begins a report on the runs from the time `since` on, whose lists of conversations have at
    /// most `limit` threads each.
    pub fn new(since: Option<Timestamp>, limit: usize) -> Self {
        Self {
            report: Report {
                since,
                ..Report::default()
            },
            thread: None,
            groups: FxHashMap::default(),
            handoffs: FxHashMap::default(),
            delegations: FxHashMap::default(),
            bounced: Latest::new(limit),
            refused: Latest::new(limit),
            with_human: Latest::new(limit),
        }
    }

    /// Returns the time before which no tally counts.
    pub fn since(&self) -> Timestamp {
        self.report.since.unwrap_or_default()
    }

    /// Adds the [body](super::Tally::body) of a tally. Those of one thread must come together, in
    /// the order of their numbers.
    pub fn add(&mut self, body: &[u8]) {
        let Some(Body {
            thread,
            at,
            subject,
        }) = Body::decode(body)
        else {
            self.report.unreadable += 1;
            return;
        };
        if at < self.since() {
            return;
        }

        match subject {
            Subject::Run(run) => self.add_run(&thread, at, &run),
            Subject::Import => {}
            Subject::Unreadable => {
                self.report.unreadable += 1;
                return;
            }
        }
        if self.thread.as_ref() != Some(&thread) {
            self.report.threads += 1;
            self.thread = Some(thread);
        }
    }

    fn add_run(&mut self, thread: &Name, at: Timestamp, run: &RunTally) {
        *self.report.runs.entry(run.status).or_default() += 1;
        let key = (Day::of(at), run.team_version.clone());
        let figures = self.groups.entry(key).or_default().add(at, run);

        for hop in run.path.array_windows() {
            *self.handoffs.entry(hop.clone()).or_default() += 1;
        }
        for tasks in &run.delegations {
            let key = [tasks.from.clone(), tasks.to.clone()];
            let entry = self.delegations.entry(key);
            let total = entry.or_insert_with(|| DelegationCount::new(&tasks.from, &tasks.to));
            add(&mut total.count, tasks.count);
            add(&mut total.failed, tasks.failed);
        }

        let conversation = || Conversation {
            at,
            thread: thread.clone(),
            path: run.path.clone(),
        };
        if run.has_bounced {
            self.bounced.add(conversation());
        }
        if figures.counts.refused_transfers > 0 {
            self.refused.add(conversation());
        }
        if run.status == Status::WithHuman || run.was_taken_over {
            self.with_human.add(conversation());
        }
    }

    /// Returns the report.
    pub fn finish(self) -> Report {
        let mut all = Group::default();
        let mut days: BTreeMap<Day, Group> = BTreeMap::new();
        let mut versions: BTreeMap<Option<Name>, Group> = BTreeMap::new();
        for ((day, version), group) in BTreeMap::from_iter(self.groups) {
            all.merge(&group);
            days.entry(day).or_default().merge(&group);
            versions.entry(version).or_default().merge(&group);
        }

        let mut versions: Vec<_> = versions.into_iter().map(version_report).collect();
        versions.sort_by_key(|version| version.first_run);

        // The sorts are stable, so equal counts stay in the order of their agents' ids.
        let handoffs = BTreeMap::from_iter(self.handoffs).into_iter();
        let mut handoffs: Vec<_> = handoffs
            .map(|([from, to], count)| HandoffCount { from, to, count })
            .collect();
        handoffs.sort_by_key(|handoff| Reverse(handoff.count));
        let delegations = BTreeMap::from_iter(self.delegations);
        let mut delegations: Vec<_> = delegations.into_values().collect();
        delegations.sort_by_key(|delegation| Reverse(delegation.count));

        Report {
            totals: all.totals.finish(),
            agents: finish_agents(all.agents),
            days: days.into_iter().map(day_report).collect(),
            versions,
            handoffs,
            delegations,
            conversations: Conversations {
                bounced: self.bounced.finish(),
                refused: self.refused.finish(),
                with_human: self.with_human.finish(),
            },
            ..self.report
        }
    }
}

/// A `Group` sums up some runs, as a whole and by agent.
struct Group {
    totals: Sum,
    agents: FxHashMap<Name, Sum>,
    models: BTreeSet<Name>,
    first_run: Timestamp,
    last_run: Timestamp,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            totals: Sum::default(),
            agents: FxHashMap::default(),
            models: BTreeSet::new(),
            first_run: Timestamp::MAX,
            last_run: Timestamp::MIN,
        }
    }
}

impl Group {
    /// Adds a run, and returns its figures.
    fn add(&mut self, at: Timestamp, run: &RunTally) -> Figures {
        let mut whole = Figures::default();
        let mut wait_ms = None;
        for agent in &run.agents {
            let part = run.figures_of(agent);
            let sum = self.agents.entry(agent.id.clone()).or_default();
            sum.add(&part, agent.wait_ms);
            whole.add(&part);
            wait_ms = wait_ms.or(agent.wait_ms);
        }
        // However many agents had a part in it, it is one run.
        whole.runs = 1;
        self.totals.add(&whole, wait_ms);

        self.models.extend(run.models.iter().cloned());
        self.first_run = self.first_run.min(at);
        self.last_run = self.last_run.max(at);
        whole
    }

    fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
        for (id, sum) in &other.agents {
            self.agents.entry(id.clone()).or_default().merge(sum);
        }
        self.models.extend(other.models.iter().cloned());
        self.first_run = self.first_run.min(other.first_run);
        self.last_run = self.last_run.max(other.last_run);
    }
}

fn finish_agents(agents: FxHashMap<Name, Sum>) -> BTreeMap<Name, Figures> {
    let sums = agents.into_iter();
    sums.map(|(id, sum)| (id, sum.finish())).collect()
}

fn day_report((day, group): (Day, Group)) -> DayReport {
    DayReport {
        day: day.date(),
        totals: group.totals.finish(),
        agents: finish_agents(group.agents),
    }
}

fn version_report((version, group): (Option<Name>, Group)) -> VersionReport {
    VersionReport {
        version,
        first_run: group.first_run,
        last_run: group.last_run,
        models: Vec::from_iter(group.models),
        totals: group.totals.finish(),
        agents: finish_agents(group.agents),
    }
}

/// `Latest` counts threads, and keeps the newest of them.
struct Latest {
    limit: usize,
    count: u64,
    /// The thread that came last, which one of its later runs may yet stand for.
    current: Option<Conversation>,
    /// The newest of the threads before that one, with the oldest of them on top.
    newest: BinaryHeap<Reverse<Conversation>>,
}

impl Latest {
    fn new(limit: usize) -> Self {
        Self {
            limit,
            count: 0,
            current: None,
            newest: BinaryHeap::new(),
        }
    }

    fn add(&mut self, conversation: Conversation) {
        let is_another = |current: &mut Conversation| current.thread != conversation.thread;
        if let Some(done) = self.current.take_if(is_another) {
            self.keep(done);
        }
        self.current = Some(conversation);
    }

    fn keep(&mut self, conversation: Conversation) {
        self.count += 1;
        self.newest.push(Reverse(conversation));
        if self.newest.len() > self.limit {
            self.newest.pop();
        }
    }

    fn finish(mut self) -> ConversationList {
        if let Some(done) = self.current.take() {
            self.keep(done);
        }
        let newest_first = self.newest.into_sorted_vec().into_iter();
        ConversationList {
            count: self.count,
            latest: newest_first.map(|Reverse(kept)| kept).collect(),
        }
    }
}
