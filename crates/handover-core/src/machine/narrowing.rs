//! What to take from a request that a model has rejected.
//!
//! No message of the current run ever goes, since an answer without it would be a wrong one. A
//! tool's result may be shortened or lose its files, and then says so.

use crate::log::Trim;
use crate::machine::Machine;
use crate::team::Member;
use crate::thread::{Position, View, ViewItem};
use crate::trim::{MIN_RESULT_BYTES, cut_for_tokens};

/// A message of an earlier run that has fewer tokens is not worth shortening.
const MIN_TOKENS_TO_SHORTEN: usize = 1000;

/// The view of a request, with the trim that made it.
pub(super) struct SentView<'a> {
    trim: &'a Trim,
    /// The messages of earlier runs.
    earlier: View<'a>,
    /// The messages of the current run.
    current: View<'a>,
    question: Position,
}

impl Machine<'_> {
    pub(super) fn sent_view<'a>(&'a self, agent: &Member, trim: &'a Trim) -> SentView<'a> {
        let question = self.run().request.question_position;
        let mut earlier = self.thread().transcript.untrimmed_view(agent.id());
        trim.apply(&mut earlier);
        let current = earlier.split_off(earlier.partition_point(|item| item.position < question));
        SentView {
            trim,
            earlier,
            current,
            question,
        }
    }
}

impl SentView<'_> {
    pub fn tokens(&self) -> usize {
        tokens_of(&self.earlier) + tokens_of(&self.current)
    }

    /// Halves the earlier runs or the current run's results, whichever take more room.
    pub fn with_fewer_tokens(&self) -> Option<Trim> {
        let results = self.results().map(|(item, _)| item);
        if tokens_of(results) > tokens_of(&self.earlier)
            && let Some(trim) = self.with_shorter_results()
        {
            return Some(trim);
        }
        self.with_less_history()
            .or_else(|| self.without_new_files(0))
    }

    /// Returns the current run's results, each with the number of its bytes that are sent.
    fn results(&self) -> impl Iterator<Item = (&ViewItem<'_>, usize)> {
        self.current.iter().filter_map(|item| {
            let result = item.message.as_result()?;
            let limit = self.trim.result_bytes(item.position);
            Some((item, limit.unwrap_or_else(|| result.output.to_text().len())))
        })
    }

    /// Cuts all results down to half the length of the longest.
    fn with_shorter_results(&self) -> Option<Trim> {
        let limit = self.results().map(|(_, bytes)| bytes).max()? / 2;
        if limit < MIN_RESULT_BYTES {
            return None;
        }

        let mut trim = self.trim.clone();
        for (item, bytes) in self.results() {
            if bytes > limit {
                trim.cut_results
                    .retain(|(other, _)| *other != item.position);
                trim.cut_results.push((item.position, limit));
            }
        }
        Some(trim)
    }

    /// Leaves out about half the tokens of the earlier runs, or one message that has more than that.
    fn with_less_history(&self) -> Option<Trim> {
        let items = self.earlier.iter();
        let longest = items.max_by_key(|item| item.message.estimated_tokens())?;
        let half = tokens_of(&self.earlier) / 2;
        let mut trim = self.trim.clone();

        let is_dominant = longest.message.estimated_tokens() > MIN_TOKENS_TO_SHORTEN.max(half);
        if is_dominant && !trim.shortened.contains(&longest.position) {
            trim.shortened.push(longest.position);
            return Some(trim);
        }

        let messages = self.earlier.iter().map(|item| item.message.as_ref());
        trim.before = match cut_for_tokens(messages, half) {
            Some(index) => self.earlier[index].position,
            None => self.question,
        };
        Some(trim)
    }

    /// Leaves out the files of earlier runs and of tools that the model has never accepted, if any.
    pub fn without_new_files(&self, accepted_before: Position) -> Option<Trim> {
        let mut trim = self.trim.clone();
        let results = self.results().map(|(item, _)| item);
        for item in self.earlier.iter().chain(results) {
            if item.position >= accepted_before && !item.message.attachments().is_empty() {
                trim.without_files.push(item.position);
            }
        }
        (trim != *self.trim).then_some(trim)
    }
}

fn tokens_of<'a, 'view: 'a>(items: impl IntoIterator<Item = &'a ViewItem<'view>>) -> usize {
    let messages = items.into_iter().map(|item| &item.message);
    messages.map(|message| message.estimated_tokens()).sum()
}
