//! Tries the classifier on made-up messages, whose embeddings are points around their topic's axis.

use std::collections::HashMap;

use fastrand::Rng;

use crate::vectors::normalize;
use crate::{Classifier, Example, Label};

const AGENTS: usize = 4;
const DIMENSION: usize = 24;
/// The axis that follow-ups lean toward, whatever their topic.
const FOLLOW_UP_AXIS: usize = AGENTS;

/// A made-up message.
#[derive(Clone)]
struct Message {
    text: String,
    holder: Option<usize>,
    label: Label,
}

fn examples(messages: &[Message]) -> Vec<Example<'_>> {
    let examples = messages.iter().map(|message| Example {
        text: &message.text,
        holder: message.holder,
        label: message.label,
        is_audit: false,
    });
    examples.collect()
}

/// Makes up messages, and remembers their embeddings.
struct World {
    rng: Rng,
    spread: f32,
    embeddings: HashMap<String, Vec<f32>>,
}

impl World {
    fn new(seed: u64, spread: f32) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            spread,
            embeddings: HashMap::new(),
        }
    }

    /// Returns a new text that begins with `words`, and that lies so far along each of `axes`.
    fn text(&mut self, words: &str, axes: &[(usize, f32)]) -> String {
        let noise = (0..DIMENSION).map(|_| self.spread * (self.rng.f32() - 0.5));
        let mut embedding: Vec<f32> = noise.collect();
        for &(axis, length) in axes {
            embedding[axis] += length;
        }
        normalize(&mut embedding);

        let text = format!("{words} {}", self.embeddings.len());
        self.embeddings.insert(text.clone(), embedding);
        text
    }

    fn opening(&mut self, holder: Option<usize>, agent: usize) -> Message {
        Message {
            text: self.text("i also need", &[(agent, 1.0)]),
            holder,
            label: Label::Agent(agent),
        }
    }

    /// Returns a first message that is out of scope, and that leans so far toward some agent.
    fn out_of_scope(&mut self, lean: f32) -> Message {
        let agent = self.rng.usize(..AGENTS);
        Message {
            text: self.text("tell me", &[(agent, lean)]),
            holder: None,
            label: Label::OutOfScope,
        }
    }

    /// Returns first messages for each agent and for none in turn.
    fn list(&mut self, count: usize) -> Vec<Message> {
        let messages = (0..count).map(|index| match index % (AGENTS + 1) {
            AGENTS => self.out_of_scope(0.0),
            agent => self.opening(None, agent),
        });
        messages.collect()
    }

    /// Returns the turns of conversations that change topic once. One follow-up in each topic is
    /// worded like a change.
    fn conversations(&mut self, count: usize) -> Vec<Message> {
        let mut turns = Vec::new();
        for _ in 0..count {
            let first = self.rng.usize(..AGENTS);
            let second = (first + self.rng.usize(1..AGENTS)) % AGENTS;
            for (holder, agent) in [(None, first), (Some(first), second)] {
                turns.push(self.opening(holder, agent));
                for words in ["yes please", "i also need"] {
                    turns.push(Message {
                        text: self.text(words, &[(agent, 0.3), (FOLLOW_UP_AXIS, 0.7)]),
                        holder: Some(agent),
                        label: Label::Agent(agent),
                    });
                }
            }
        }
        turns
    }

    fn embed(&self, texts: &[&str]) -> Vec<Option<Vec<f32>>> {
        texts
            .iter()
            .map(|text| self.embeddings.get(*text).cloned())
            .collect()
    }

    fn learn(&self, given: &[Message], traffic: &[Message]) -> Classifier {
        let embed = &mut |texts: &[&str]| self.embed(texts);
        Classifier::learn(&examples(given), &examples(traffic), AGENTS, embed).unwrap()
    }

    /// Returns the agent that a message is routed to at a threshold, if any.
    fn route(&self, classifier: &Classifier, message: &Message, threshold: f32) -> Option<usize> {
        let embedding = &self.embeddings[&message.text];
        let guess = match message.holder {
            None => classifier.guess(embedding),
            Some(_) if !classifier.may_change_topic(&message.text) => return None,
            Some(holder) => classifier.guess_later(&message.text, embedding, holder),
        };
        (guess.score >= threshold).then_some(guess.agent)
    }

    /// Returns how many of the messages are routed at a threshold, and the share of those that is right.
    fn measure(
        &self,
        classifier: &Classifier,
        messages: &[Message],
        threshold: f32,
    ) -> (usize, f32) {
        let mut routed = 0;
        let mut right = 0;
        for message in messages {
            if let Some(agent) = self.route(classifier, message, threshold) {
                routed += 1;
                right += usize::from(message.label == Label::Agent(agent));
            }
        }
        (routed, right as f32 / routed as f32)
    }
}

#[test]
fn the_precision_asked_for_holds_on_new_points() {
    for seed in 0..5 {
        let mut world = World::new(seed, 0.9);
        let given = world.list(1200);
        let new = world.list(3000);

        let classifier = world.learn(&given, &[]);

        let threshold = classifier.calibrations().first.threshold(0.98).unwrap();
        let (routed, precision) = world.measure(&classifier, &new, threshold);
        assert!(
            routed > 600 && precision >= 0.98,
            "seed {seed}: {precision} of {routed}"
        );
        assert_eq!(classifier.calibrations().later.threshold(0.5), None);
    }
}

#[test]
fn few_examples_promise_nothing_however_often_they_are_repeated() {
    let mut world = World::new(1, 0.3);
    let few = [world.list(20), world.conversations(3)];

    for copies in [1, 20] {
        for messages in &few {
            let repeated = vec![messages.clone(); copies].concat();

            for classifier in [world.learn(&repeated, &[]), world.learn(&[], &repeated)] {
                assert_eq!(classifier.calibrations().first.threshold(0.98), None);
                assert_eq!(classifier.calibrations().later.threshold(0.98), None);
            }
        }
    }
}

#[test]
fn the_precision_asked_for_holds_on_the_later_messages_of_new_conversations() {
    for seed in 0..3 {
        let mut world = World::new(seed, 0.9);
        let given = world.conversations(250);
        let mut new = world.conversations(1000);
        new.retain(|message| message.holder.is_some());

        let classifier = world.learn(&given, &[]);

        let threshold = classifier.calibrations().later.threshold(0.98).unwrap();
        let (moved, precision) = world.measure(&classifier, &new, threshold);
        assert!(
            moved > 500 && precision >= 0.98,
            "seed {seed}: {precision} of {moved}"
        );
        assert!(!classifier.may_change_topic("Yes, please!"));
    }
}

#[test]
fn the_routers_own_choices_teach_it_nothing() {
    let mut world = World::new(1, 0.9);
    let given = world.conversations(50);
    let mut own_choices = world.conversations(200);
    for message in &mut own_choices {
        message.label = Label::Unknown;
    }

    let without = world.learn(&given, &[]);
    let with = world.learn(&given, &own_choices);

    assert_eq!(with.weights.values, without.weights.values);
    assert_eq!(with.calibrations().first.threshold(0.98), None);
}

#[test]
fn the_threshold_follows_traffic_that_turns_half_out_of_scope_and_back() {
    for seed in 0..3 {
        let mut world = World::new(seed, 0.7);
        let given = world.list(1200);
        let classifier = world.learn(&given, &[]);
        let usual = world.list(2000);
        let mut shifted = Vec::new();
        for index in 0..3000 {
            shifted.push(world.opening(None, index % AGENTS));
            shifted.push(world.out_of_scope(0.35));
        }
        let (seen, unseen) = shifted.split_at(3000);
        let before = classifier.calibrations().first.threshold(0.98).unwrap();

        // The router looks at the traffic after each 500 messages, and audits one sure case in 49.
        let mut traffic = Vec::new();
        let mut follow = |messages: &[Message], mut threshold: f32| {
            for batch in messages.chunks(500) {
                for mut message in batch.iter().cloned() {
                    let is_audit = traffic.len() % 49 == 0;
                    if !is_audit && world.route(&classifier, &message, threshold).is_some() {
                        message.label = Label::Unknown;
                    }
                    traffic.insert(0, message);
                }
                let embed = &mut |texts: &[&str]| world.embed(texts);
                let calibrations = classifier.calibrations_on(&examples(&traffic), embed);
                threshold = calibrations.first.threshold(0.98).unwrap_or(f32::MAX);
            }
            threshold
        };
        let raised = follow(seen, before);
        let lowered = follow(&usual, raised);

        let (_, unaudited) = world.measure(&classifier, unseen, before);
        let (routed, audited) = world.measure(&classifier, unseen, raised);
        assert!(unaudited < 0.96, "seed {seed}: {unaudited}");
        assert!(
            routed > 500 && audited >= 0.97,
            "seed {seed}: {audited} of {routed}"
        );
        assert!(lowered < raised);
    }
}

#[test]
fn a_saved_classifier_guesses_as_before() {
    let mut world = World::new(1, 0.9);
    let given = world.conversations(200);
    let new = world.conversations(50);
    let classifier = world.learn(&given, &[]);
    let file = tempfile::NamedTempFile::new().unwrap();

    classifier.save(file.path()).unwrap();
    let loaded = Classifier::load(file.path(), DIMENSION, AGENTS).unwrap();

    let threshold = classifier.calibrations().later.threshold(0.95).unwrap();
    assert_eq!(loaded.calibrations().later.threshold(0.95), Some(threshold));
    for message in &new {
        let expected = world.route(&classifier, message, threshold);
        assert_eq!(world.route(&loaded, message, threshold), expected);
    }
}
