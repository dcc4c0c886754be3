//! A parent's machine and those of its delegates, with their messages carried by hand.

use handover_core::{
    DelegateMessage, DelegateRequest, Effect, Input, Invocation, Machine, ParentAnswer, Record,
    Reply, Settings, Status, Target, TeamSpec, ToolEnd,
};

use crate::harness::{
    Stepper, agent, delegate, expect_calls, expect_model_call, expect_stop, refund, replied, team,
};

fn front_and_billing(max_turns: usize) -> TeamSpec {
    let mut front = agent("front");
    front.delegates.push(delegate("billing"));
    let mut billing = agent("billing");
    billing.tools.push(refund(false));
    let settings = Settings {
        max_turns,
        ..Settings::default()
    };
    team(settings, [front, billing])
}

/// The machine of a delegate, with the command that it has yet to be given.
struct Child<'t> {
    call: usize,
    machine: Machine<'t>,
    command: Option<Input>,
}

impl<'t> Child<'t> {
    fn new(team: &'t TeamSpec, invocation: Invocation) -> Self {
        let Target::Delegate(delegation) = invocation.target else {
            panic!("the call is not to a delegate");
        };
        let (machine, command) = delegation.into_machine(team).unwrap();
        Self {
            call: invocation.index,
            machine,
            command: Some(Input::Command(command)),
        }
    }

    fn begin(&mut self, parent: &mut Stepper<'_>) -> Effect {
        let command = self.command.take().unwrap();
        self.step(command, parent)
    }

    /// Steps the delegate until it has an effect that is not a request to its parent.
    fn step(&mut self, input: Input, parent: &mut Stepper<'_>) -> Effect {
        let effect = self.machine.step(input, parent.now).unwrap();
        let records = self.machine.take_records();
        self.tell(parent, DelegateMessage::Records(records));

        let Effect::AskParent(request) = effect else {
            return effect;
        };
        let answer = self.tell(parent, DelegateMessage::Request(request));
        self.step(Input::FromParent(answer), parent)
    }

    fn reply(&mut self, reply: Reply, parent: &mut Stepper<'_>) -> Effect {
        self.step(replied(reply), parent)
    }

    fn tell(&self, parent: &mut Stepper<'_>, message: DelegateMessage) -> ParentAnswer {
        let call = self.call;
        match parent.step(Input::FromDelegate { call, message }) {
            Effect::AnswerDelegate(answer) => answer,
            other => panic!("expected an answer, got {other:?}"),
        }
    }

    fn status(&self) -> Status {
        self.machine.outcome().unwrap().status
    }
}

/// Has the parent give two tasks in one reply.
fn give_two_tasks<'t>(team: &'t TeamSpec, parent: &mut Stepper<'t>) -> [Child<'t>; 2] {
    parent.send_question();
    let task = r#"{"task": "Refund it."}"#;
    let reply = Reply::call("ask_billing", task).and_call("ask_billing", task);
    let invocations: [Invocation; 2] = expect_calls(parent.reply(reply)).try_into().unwrap();
    invocations.map(|invocation| Child::new(team, invocation))
}

#[test]
fn a_delegate_asks_its_parent_before_it_calls_its_model() {
    let team = front_and_billing(10);
    let mut parent = Stepper::new(&team);
    let [mut child, _] = give_two_tasks(&team, &mut parent);

    let command = child.command.take().unwrap();
    let effect = child.machine.step(command, 0).unwrap();

    assert!(matches!(effect, Effect::AskParent(DelegateRequest::Turn)));
}

#[test]
fn the_last_turn_goes_to_the_delegate_that_asks_first() {
    let team = front_and_billing(2);
    let mut parent = Stepper::new(&team);
    let [mut first, mut second] = give_two_tasks(&team, &mut parent);

    expect_model_call(second.begin(&mut parent));
    expect_stop(first.begin(&mut parent));

    assert_eq!(first.status(), Status::TurnLimit);
}

/// Has one delegate lose its refund while the other one waits for its model, which then asks for
/// the same refund. Returns the parent's log and the second delegate's status.
fn lose_a_refund_and_repeat_it(team: &TeamSpec) -> (Vec<Record>, Status) {
    let mut parent = Stepper::new(team);
    let [mut first, mut second] = give_two_tasks(team, &mut parent);
    expect_model_call(first.begin(&mut parent));
    expect_model_call(second.begin(&mut parent));

    expect_calls(first.reply(Reply::call("refund", "{}"), &mut parent));
    let end = ToolEnd::Unknown("the connection was lost".into());
    first.step(Input::ToolEnded { call: 0, end }, &mut parent);
    second.reply(Reply::call("refund", "{}"), &mut parent);

    (parent.log, second.status())
}

#[test]
fn an_outcome_that_one_delegate_lost_holds_for_the_other() {
    let team = front_and_billing(10);

    let (_, status) = lose_a_refund_and_repeat_it(&team);

    assert_eq!(status, Status::Suspended);
}

#[test]
fn the_same_inputs_in_the_same_order_give_the_same_log() {
    let team = front_and_billing(10);

    let (first_log, _) = lose_a_refund_and_repeat_it(&team);
    let (second_log, _) = lose_a_refund_and_repeat_it(&team);

    assert_eq!(first_log, second_log);
}
