//! The one run loop. It asks the core what to do, stores what the core wrote, and does it.

mod child;
mod hold;
mod queue;
mod tools;

use handover_core::{
    Code, Command, Effect, Error, Event, EventKind, Input, Machine, ModelCall, Outcome, Record,
    ThreadState,
};
use tokio_util::sync::CancellationToken;

use self::child::Parent;
use self::hold::{Claim, Hold};
use self::tools::Tools;
use crate::plumbing::clock::now;
use crate::run::thread::Place;
use crate::{Deltas, NextModel, Request, Team, guardrail};

/// A command with all that it needs.
pub(crate) struct Job {
    pub team: Team,
    pub place: Option<Place>,
    pub command: Command,
    pub listeners: Listeners,
    pub cancel: Option<CancellationToken>,
}

type Observer = dyn Fn(&Event) + Send + Sync;

#[derive(Default)]
pub(crate) struct Listeners {
    pub observers: Vec<Box<Observer>>,
    pub(super) handle: Option<crate::run::handle::HandleSender>,
    pub ignore_deltas: bool,
}

impl Listeners {
    fn any(&self) -> bool {
        self.handle.is_some() || !self.observers.is_empty()
    }

    fn want_deltas(&self) -> bool {
        self.any() && !self.ignore_deltas
    }

    fn tell(&self, event: Event) {
        self.observers.iter().for_each(|observer| observer(&event));
        if let Some(handle) = &self.handle {
            handle.send(event);
        }
    }
}

impl Job {
    pub fn own_cancel_token(&mut self) -> CancellationToken {
        let token = self.cancel.take().unwrap_or_default().child_token();
        self.cancel.insert(token).clone()
    }

    pub async fn outcome(self) -> Result<Outcome, Error> {
        let outcome = self.perform().await?;
        outcome
            .ok_or_else(|| {
                Error::new(
                    Code::WrongState,
                    "the thread has had no run",
                    "send it a message",
                )
            })?
            .into_result()
    }

    pub async fn perform(self) -> Result<Option<Outcome>, Error> {
        let Self {
            team,
            place,
            mut command,
            listeners,
            cancel,
        } = self;
        let Some(place) = place else {
            let machine = Machine::new(&team.0.blueprint, ThreadState::default(), listeners.any());
            let mut log = Vec::new();
            let mut driver = Driver::new(
                &team,
                machine,
                Journal::Unstored(&mut log),
                &listeners,
                cancel,
            );
            driver.run(command).await?;
            return Ok(driver
                .machine
                .finish()
                .0
                .map(|outcome| outcome.with_log(log)));
        };
        // Boxed, so that runs with no store do not carry the room for one.
        let stored = Box::pin(async {
            // The store can ask for a stop too, and that must not cancel the caller's token.
            let cancel = cancel.map_or_else(CancellationToken::new, |token| token.child_token());
            let (hold, thread) = match Hold::claim(&place, &mut command, cancel.clone()).await? {
                Claim::Held(hold, thread) => (hold, *thread),
                Claim::Done(done) => {
                    let (outcome, event) = *done;
                    listeners.tell(event);
                    return Ok(Some(outcome));
                }
            };
            let machine = Machine::new(&team.0.blueprint, thread, listeners.any());
            let mut driver = Driver::new(
                &team,
                machine,
                Journal::Stored(&hold),
                &listeners,
                Some(cancel),
            );
            let result = tokio::select! {
                biased;
                result = driver.run(command) => result,
                lost = hold.keep_alive() => Err(lost),
            };
            driver.tools.stop().await;
            let (outcome, thread) = driver.machine.finish();
            hold.let_go(result.is_ok().then_some(thread)).await;
            result.map(|()| outcome)
        });
        let Some(mut outcome): Option<Outcome> = stored.await? else {
            return Ok(None);
        };
        if place.is_carried {
            return Ok(Some(outcome.with_log(place.store.log(&place.id).await?)));
        }
        outcome.thread = Some(place.id);
        Ok(Some(outcome))
    }
}

/// Where a driver's records go.
enum Journal<'a> {
    Unstored(&'a mut Vec<Record>),
    Stored(&'a Hold),
    Delegated(Parent),
}

struct Driver<'a> {
    team: &'a Team,
    machine: Machine<'a>,
    journal: Journal<'a>,
    listeners: &'a Listeners,
    cancel: Option<CancellationToken>,
    tools: Tools<'a>,
    /// What the user has seen of the reply under way, if it is one to show.
    shown: Option<String>,
}

impl<'a> Driver<'a> {
    fn new(
        team: &'a Team,
        machine: Machine<'a>,
        journal: Journal<'a>,
        listeners: &'a Listeners,
        cancel: Option<CancellationToken>,
    ) -> Self {
        Self {
            team,
            machine,
            journal,
            listeners,
            cancel,
            tools: Tools::new(team),
            shown: None,
        }
    }

    async fn run(&mut self, command: Command) -> Result<(), Error> {
        let (mut input, cancel) = (Input::Command(command), self.cancel.take());
        loop {
            let effect = self.machine.step(input, now())?;
            self.save(&effect).await?;
            input = match (effect, &cancel) {
                (Effect::Stop, _) => return Ok(()),
                (Effect::Stall(error), _) => {
                    if let Journal::Delegated(parent) = &self.journal {
                        parent.stall(error.clone()).await;
                    }
                    return Err(error);
                }
                (effect, None) => self.perform(effect).await,
                (effect, Some(cancel)) => {
                    match cancel.run_until_cancelled(self.perform(effect)).await {
                        Some(input) => input,
                        // A result that is already there is worth more than an unknown outcome.
                        None => self.tools.stop().await.unwrap_or(Input::Cancel),
                    }
                }
            };
        }
    }

    /// Stores the new records, and only then tells of them.
    async fn save(&mut self, next: &Effect) -> Result<(), Error> {
        let records = self.machine.take_records();
        match &mut self.journal {
            Journal::Unstored(log) => log.extend(records),
            Journal::Stored(hold) => {
                let (thread, is_last) = (self.machine.thread(), matches!(next, Effect::Stop));
                let notice = is_last
                    .then(|| self.team.notice(&hold.place.id, thread, &records))
                    .flatten();
                hold.append(&records, thread, is_last, notice).await?;
            }
            Journal::Delegated(parent) => parent.store(records).await,
        }
        self.tools.acknowledge();
        for event in self.machine.take_events() {
            if let EventKind::ModelResponse { .. } = event.kind {
                // Text that was not streamed, or was held for a verdict, follows now.
                self.shown
                    .take()
                    .and_then(|shown| event.rest_of_text(&shown))
                    .into_iter()
                    .for_each(|it| self.listeners.tell(it));
            }
            self.listeners.tell(event);
        }
        Ok(())
    }

    async fn perform(&mut self, effect: Effect) -> Input {
        let context = self.machine.thread().context();
        match effect {
            Effect::Check(check) => Input::Verdict(
                Box::pin(guardrail::run(
                    check,
                    &self.team.0.guardrails,
                    &self.team.0.secrets,
                ))
                .await,
            ),
            Effect::ListTools { agent } => {
                Input::RemoteTools(Box::pin(self.tools.list_remote(agent, context)).await)
            }
            #[cfg(feature = "router")]
            Effect::Route(route) => {
                let router = self.team.0.source.agents[route.agent].router.as_ref();
                Input::Routed(
                    futures_util::future::OptionFuture::from(
                        router.map(|router| Box::pin(router.choose(route))),
                    )
                    .await
                    .flatten(),
                )
            }
            #[cfg(not(feature = "router"))]
            Effect::Route(_) => Input::Routed(None),
            Effect::CallModel(call) => self.call_model(call).await,
            Effect::CallTools(calls) => self.tools.run(calls, context).await,
            Effect::Stop | Effect::Stall(_) => Input::Cancel,
        }
    }

    async fn call_model(&mut self, call: ModelCall) -> Input {
        let ModelCall {
            agent: index,
            run,
            instructions,
            tools,
            tool_choice,
            output,
            shown_through,
        } = call;
        let (team, listeners, thread) = (&self.team.0, self.listeners, self.machine.thread());
        let agent = &team.source.agents[index];
        let (id, at) = (&agent.spec.id, now());

        let followers = match &self.journal {
            Journal::Stored(Hold { place, .. }) => place.store.followers(&place.id),
            _ => None,
        };
        let shown_through =
            shown_through.filter(|_| listeners.want_deltas() || followers.is_some());
        // Text streams only if every guardrail on its way is a mask.
        let masks: Option<Vec<_>> = shown_through.as_ref().and_then(|it| {
            it.iter()
                .map(|name| team.guardrails[name].stream_filter())
                .collect()
        });
        let sink = |text| {
            let delta = Event::delta(run.clone(), id.clone(), at, text);
            followers
                .iter()
                .for_each(|followers| followers.tell(thread.len(), &delta));
            if listeners.want_deltas() {
                listeners.tell(delta);
            }
        };
        let deltas = masks.map_or_else(Deltas::none, |masks| Deltas::filtered(&sink, masks));

        let (messages, settings, context) = (
            thread.view(id),
            agent.settings.clone(),
            thread.context().clone(),
        );
        let request = Request {
            agent: id.clone(),
            instructions,
            messages,
            tools,
            tool_choice,
            output,
            settings,
            context,
        };
        let mut result = NextModel {
            layers: &agent.middleware,
            models: &team.models[index],
            deltas: &deltas,
        }
        .run(request)
        .await;
        if let Some(reply) = result
            .as_mut()
            .ok()
            .filter(|reply| reply.message.model.is_empty())
        {
            reply.message.model = "middleware".into();
        }
        self.shown = shown_through
            .filter(|_| listeners.want_deltas())
            .map(|_| deltas.into_shown());
        Input::Reply(result)
    }
}
