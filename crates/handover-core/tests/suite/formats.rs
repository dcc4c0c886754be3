//! Each record says which format a reader must know.

use handover_core::{Code, Command, FORMAT_VERSION, Record, Reply, Settings, ThreadState};
use serde_json::Value;

use crate::harness::{Stepper, agent, any_object, expect_model_call, new_run, team};

fn lowest_readers(log: &[Record]) -> Vec<u64> {
    let as_json = |record: &Record| serde_json::from_str::<Value>(&record.encode()).unwrap();
    log.iter()
        .map(|record| as_json(record)["v"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_run_that_uses_nothing_new_can_be_read_by_the_first_release() {
    let team = team(Settings::default(), [agent("support")]);
    let mut run = Stepper::new(&team);

    run.send_question();
    run.reply(Reply::say("Hello."));

    assert_eq!(lowest_readers(&run.log), [1, 1, 1, 1]);
}

#[test]
fn only_the_record_with_a_runs_output_schema_needs_format_2() {
    let team = team(Settings::default(), [agent("support")]);
    let mut run = Stepper::new(&team);
    let mut typed = new_run();
    typed.options.output_schema = Some(any_object().json().clone());

    run.command(Command::Send(Box::new(typed)));
    assert_eq!(lowest_readers(&run.log), [2, 1]);

    // The schema is in that record so that it holds in another process.
    let mut resumed = Stepper::from_log(&team, run.log);
    let request = expect_model_call(resumed.command(Command::Resume));
    assert_eq!(request.output.unwrap().json(), any_object().json());
}

#[test]
fn a_record_of_a_later_format_is_newer_whether_or_not_it_parses() {
    let later = FORMAT_VERSION + 1;
    let unknown_kind = format!(r#"{{"v":{later},"at":0,"entry":{{"teleported":{{}}}}}}"#);
    let known_kind = format!(r#"{{"v":{later},"at":0,"entry":{{"imported":{{"messages":[]}}}}}}"#);

    for line in [&unknown_kind, &known_kind] {
        assert_eq!(Record::decode(line).unwrap_err().code(), Code::NewerFormat);
    }

    // A record that serde read directly is caught by the fold.
    let record: Record = serde_json::from_str(&known_kind).unwrap();
    let refusal = ThreadState::fold([&record]).unwrap_err();
    assert_eq!(refusal.code(), Code::NewerFormat);
}

#[test]
fn an_unknown_kind_in_a_known_format_is_damage() {
    let line = r#"{"v":1,"at":0,"entry":{"teleported":{}}}"#;

    assert_eq!(Record::decode(line).unwrap_err().code(), Code::Damaged);
}
